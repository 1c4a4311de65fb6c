"""The ways that both languages build a string from parts."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count, islice, product
from string import Formatter

from strictmocks.lint import model as m
from strictmocks.lint.values import MOST_VALUES, MURKY, Piece, Text, Value, hole, literal

Texts = list[Text]
# Gives what a template's field may hold, by the field's position or name.
Fields = Callable[[int | str], Texts]

_PERCENT_FIELD = re.compile(r"%(?:\((\w+)\))?([-#0 +]*\d*(?:\.\d+)?)([a-zA-Z%])")
_LONGEST = 200  # pieces: a chain of `a = a + a` doubles them at each step

RECASED: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "toLowerCase": str.lower,
    "upper": str.upper,
    "toUpperCase": str.upper,
}
ISO_TIME = Text((Piece("xTx:x:xZ", "{toISOString()}"),))


def as_text(value: Value, label: str, place: m.Place) -> Text:
    """The value as it reads once it is put in a string at `place`."""
    if not isinstance(value, Text):
        return hole(label)
    if value.is_number and not value.is_literal:
        return Text((Piece(value.sample, hole(label).shown, place),))
    return replace(value, is_number=False)


def concatenated(parts: Iterable[Texts]) -> Texts:
    """One text for each way of choosing among the parts' alternatives."""
    written = [tuple(part) for part in parts]
    distinct = [*dict.fromkeys(written)]  # a variable that is used twice has one value
    found = []
    for picks in islice(product(*distinct), MOST_VALUES):
        picked = dict(zip(distinct, picks, strict=True))
        choice = [picked[part] for part in written]
        pieces = tuple(piece for text in choice for piece in text.pieces)
        is_murky = len(pieces) > _LONGEST or any(text.is_murky for text in choice)
        found.append(MURKY if is_murky else Text(pieces))
    return found


def joined(separator: Text, items: list[Texts]) -> Texts:
    return concatenated([part for item in items for part in ([separator], item)][1:])


def edited(text: Text, edit: Callable[[str], str]) -> Text:
    """Apply an edit to the parts that are written out."""
    pieces = (
        Piece(edit(p.sample), edit(p.shown), p.place) if p.sample == p.shown else p
        for p in text.pieces
    )
    return replace(text, pieces=tuple(pieces))


def stripped(text: Text) -> Text:
    pieces = list(text.pieces)
    for end, strip in ((0, str.lstrip), (-1, str.rstrip)) if pieces else ():
        pieces[end] = Piece(strip(pieces[end].sample), strip(pieces[end].shown), pieces[end].place)
    return replace(text, pieces=tuple(pieces))


def by_spec(spec: str, place: m.Place) -> Text:
    """What a format spec gives. Only a time's, such as %H:%M, adds text of its own."""
    if re.search("%[cRrTX]|%:z", spec):
        return MURKY
    if ":" in spec and "%" in spec:
        return Text((Piece(re.sub("%-?.", "x", spec), f"{{{spec}}}", place),))
    return hole()


def formatted(template: Text, fields: Fields, *, percent: bool) -> Texts:
    """`template % ...`, or `template.format(...)`."""
    place = template.pieces[0].place if template.pieces else None
    if not template.is_literal or place is None:
        return [MURKY]
    split = _percent_parts if percent else _brace_parts
    try:
        return concatenated(list(split(template.sample, fields, place)))
    except ValueError:  # not a template after all
        return [hole()]


def _brace_parts(template: str, fields: Fields, place: m.Place) -> Iterator[Texts]:
    automatic = count()
    for text, name, spec, _ in Formatter().parse(template):
        yield [literal(text, place)]
        if name is not None:
            key = next(automatic) if not name else int(name) if name.isdecimal() else name
            yield [by_spec(spec, place)] if spec else fields(key)


def _percent_parts(template: str, fields: Fields, place: m.Place) -> Iterator[Texts]:
    automatic, end = count(), 0
    for found in _PERCENT_FIELD.finditer(template):
        name, padding, kind = found.groups()
        yield [literal(template[end : found.start()] + "%" * (kind == "%"), place)]
        end = found.end()
        if kind != "%":
            texts = fields(name or next(automatic))
            yield texts if kind in "sdi" and not padding else [hole()]
    yield [literal(template[end:], place)]
