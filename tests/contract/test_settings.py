import pytest

from strictmocks.cli import main
from strictmocks.contract.rules import RULES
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
