import pytest

from strictmocks.mutate import mutmut
from strictmocks.mutate.bugs import Edit, read_bug
from support.projects import Project

FILES = {
    "pyproject.toml": "[tool.mutmut]\nsource_paths = ['shop']",
    "shop/__init__.py": "",
    "shop/cart.py": """
        class Cart:
            def total(self, n):
                return n + n

        def is_free(n):
            return not n
    """,
    "tests/test_cart.py": """
        from shop.cart import Cart, is_free

        def test_total():
            assert Cart().total(2) == 4

        def test_weak():
            is_free(0)
    """,
}


def test_the_real_mutmut_is_scored_and_its_mutant_recorded(tmp_path):
    project = Project(tmp_path, FILES)
    ran = project.run("mutmut", "--min-score", "90", "--", "--max-children", "1")
    assert ran.code == 1, ran.err
    assert "survived     shop.cart.x_is_free__mutmut_1\n" in ran.out
    assert "  -    return not n\n  +    return n\n" in ran.out
    assert ran.out.endswith("1 of 2 mutants killed: 50%, below the minimum of 90%\n")

    source = (project.root / "shop/cart.py").read_bytes()
    ran = project.run("record", "minus", "--from-mutmut", "shop.cart.xǁCartǁtotal__mutmut_1")
    assert ran.code == 0, ran.out + ran.err
    bug = read_bug(project.root / "mutation/minus.toml", "minus")
    assert bug.edits == (Edit("shop/cart.py", "return n + n", "return n - n"),)
    assert bug.red == ("tests/test_cart.py::test_total",)
    assert (project.root / "shop/cart.py").read_bytes() == source
    assert "`mutmut show nope` failed" in project.run("record", "b", "--from-mutmut", "nope").err


def test_a_failure_of_mutmut_is_no_score(tmp_path):
    ran = Project(tmp_path).run("mutmut")
    assert ran.code == 2
    assert "`mutmut run` failed with exit code 1" in ran.err


STATUSES = {"a.1": "killed", "a.2": "timeout", "a.3": "skipped", "b.1": "no tests"}


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--min-score", "66.6"], 0, "2 of 3 mutants killed: 66.6%, meeting"),
        (["--min-score", "66.7%"], 1, "no tests     b.1"),
        ([], 1, "below the minimum of 100%"),
        (["a.*"], 0, "2 of 2 mutants killed: 100%"),
        (["c.*"], 2, "mutmut made no mutants"),
        (["--min-score", "0.9"], 2, "0.9 is not a percentage"),
        (["--min-score", "101"], 2, "101 is not a percentage"),
    ],
)
def test_the_score(tmp_path, monkeypatch, words, code, said):
    monkeypatch.setattr(mutmut, "run", lambda *_: None)
    monkeypatch.setattr(mutmut, "show", lambda *_: "")
    monkeypatch.setattr(mutmut, "results", lambda _: STATUSES)
    ran = Project(tmp_path).run("mutmut", *words)
    assert ran.code == code
    assert said in ran.out + ran.err
