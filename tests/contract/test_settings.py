import re
import sys
import types

import pytest

from strictmocks.cli import main
from strictmocks.contract import settings
from strictmocks.contract.extras import require
from strictmocks.contract.rules import RULES, closest
from strictmocks.contract.scopes import is_allowed
from strictmocks.contract.settings import allowed_in

CLEAN = '# é\n[tool.strictmocks]\nallow = ["colon-id"]\n'


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n")])
def test_the_nearest_table_is_found_however_it_was_saved(tmp_path, text):
    (tmp_path / "pyproject.toml").write_bytes(text.encode())
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/pyproject.toml").write_text('dependencies = ["strictmocks"]')
    assert allowed_in(tmp_path / "inner") == {"colon-id"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.strictmocks]\nalow = []", "has no key 'alow'. Did you mean 'allow'?"),
        ('[tool.strictmocks]\nallow = "colon-id"', "allow must be a list of rule names"),
        ("[tool.strictmocks]\nallow = [1]", "allow must be a list of rule names"),
        ('[tool.strictmocks]\nallow = ["colon"]', "unknown rule 'colon'"),
        ("[tool]\nstrictmocks = 1", "must be a table"),
        ("[tool.strictmocks", "Expected ']'"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(ValueError) as raised:
        allowed_in(tmp_path)
    assert str(raised.value).startswith(f"{tmp_path / 'pyproject.toml'}: ")
    assert cause in str(raised.value)


def test_the_rules_command_lists_every_rule(capsys):
    assert main(["rules"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[:-2]] == [*RULES, "node-only"]
    assert lines[0].split(None, 2) == ["colon-id", "raises", RULES["colon-id"].fires_when]


def test_the_rules_command_explains_one(capsys):
    assert main(["rules", "retained-id"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    rule = RULES["retained-id"]
    assert text.startswith(f"retained-id (at the end) {rule.fires_when} {rule.why} To turn it off")
    assert 'allow=["retained-id"]' in text


def test_the_rules_command_refuses_an_unknown_name(capsys):
    assert main(["rules", "colonid"]) == 2
    assert (
        capsys.readouterr().err == "strictmocks: unknown rule 'colonid'. Did you mean 'colon-id'?\n"
    )


def test_how_the_rules_command_reads(capsys):
    main(["rules"])
    assert capsys.readouterr().out.endswith(
        "node-only          group       colon-id, integer-id, queue-name, node-option\n\n"
        "`strictmocks rules RULE` explains one.\n"
    )
    main(["rules", "not-awaited", "unknown-option"])
    first, second = capsys.readouterr().out.split("\n\n")
    assert second.startswith("not-awaited (at the end)\n")
    assert first.splitlines() == [
        "unknown-option (raises)",
        "  The installed client would ignore an option.",
        "  A misspelt option raises nothing and does nothing.",
        '  To turn it off, pass allow=["unknown-option"] to @pytest.mark.strictmocks or scope(),',
        "  or set it under [tool.strictmocks] in pyproject.toml.",
    ]
    with pytest.raises(SystemExit):
        main(["rules", "--help"])
    assert re.search(r"^  RULE +a rule or group to explain$", capsys.readouterr().out, re.M)


def test_the_setting_turns_rules_off_under_pytests_root(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(CLEAN)
    monkeypatch.setattr(settings, "run", settings.Run(tmp_path))
    assert (is_allowed("colon-id"), is_allowed("id-type")) == (True, False)


def test_an_empty_table_allows_nothing(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.strictmocks]")
    assert allowed_in(tmp_path) == set()


@pytest.mark.parametrize("word", ["a_b_c", "A-B-C"])
def test_case_and_separators_are_no_part_of_a_spelling(word):
    assert closest(word, ["abc", "abd"], cutoff=1) == "abc"


def test_a_missing_or_mocked_extra_gives_one_line(monkeypatch):
    assert require("re", extra="x") is re
    with pytest.raises(ImportError) as raised:
        require("not_there.inner", extra="x")
    assert str(raised.value) == "not_there is not installed: pip install 'strictmocks[x]'"
    for stand_in in (object(), types.ModuleType("faked")):
        monkeypatch.setitem(sys.modules, "faked", stand_in)
        with pytest.raises(ImportError) as raised:
            require("faked", extra="x")
        assert str(raised.value) == (
            "sys.modules['faked'] is a stand-in, and strictmocks runs the real faked:"
            " remove that mock"
        )
