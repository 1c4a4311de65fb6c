from dataclasses import replace

import pytest

from strictmocks.mutate import verdicts
from strictmocks.mutate.bugs import Bug, Edit
from strictmocks.mutate.verdicts import Judgement, Outcome, Run, Verdict

PASS, SKIP = Outcome("passed"), Outcome("skipped")
FAIL = Outcome("failed", "AssertionError: no\nmore", "traceback")
BROKE = Outcome("failed", "NameError: x", "traceback", broken=True)
A, B = "t/x.py::a", "t/x.py::b"
BUG = Bug("b", "t", (Edit("m.py", "a", "b"),), (A,))
TIMEOUT = Judgement(Verdict.TIMEOUT, "slow", "log")
CAUGHT, SURVIVED = Judgement(Verdict.CAUGHT), Judgement(Verdict.SURVIVED, "green")


@pytest.mark.parametrize(
    ("keys", "run", "verdict", "cause"),
    [
        ({}, Run({A: FAIL}), "caught", ""),
        ({}, Run({f"{A}[1]": PASS, f"{A}[2]": FAIL, f"{A}[3]": SKIP}), "caught", ""),
        ({}, Run({f"{A}[1]": BROKE, f"{A}[2]": FAIL}), "caught", ""),
        ({"red": ("t/x.py",)}, Run({A: PASS, B: FAIL}), "caught", ""),
        ({"green": (B,)}, Run({A: FAIL, B: PASS}), "caught", ""),
        ({"fails_with": "m.re"}, Run({A: FAIL}), "caught", ""),
        ({"fails_with": "NameError"}, Run({A: BROKE}), "caught", ""),
        ({"fails_with": "NameError"}, Run(uncollected={"t/x.py": BROKE}), "caught", ""),
        ({}, Run({A: FAIL}, twins=["lib/m.py"]), "caught", ""),
        ({}, Run({A: FAIL}, cut_short=TIMEOUT), "timeout", "slow"),
        ({}, Run({f"{A}bc": FAIL}), "stale", f"With the bug, {A} is not collected"),
        ({}, Run({A: SKIP}), "stale", "skipped or xfailed"),
        ({}, Run({A: BROKE}), "broken", f"{A} fails before it can check anything: NameError: x"),
        ({}, Run(uncollected={"t": BROKE}), "broken", "NameError"),
        ({}, Run(uncollected={".": BROKE}), "broken", "NameError"),
        ({}, Run(uncollected={"t/x": BROKE}), "stale", "not collected"),
        ({"fails_with": "other"}, Run({A: BROKE}), "broken", "NameError"),
        ({"red": (A, B)}, Run({A: PASS, B: BROKE}), "broken", B),
        ({}, Run({A: PASS}, twins=["lib/m.py"]), "not-loaded", "import lib/m.py, an installed"),
        ({}, Run({A: PASS, f"{A}bc": FAIL}), "survived", f"{A} stayed green."),
        ({}, Run({A: PASS}, escapes=["sh"]), "survived", "starts sh without passing on PYTHONPATH"),
        ({"red": (A, B), "fails_with": "z"}, Run({A: FAIL, B: PASS}), "survived", B),
        ({"fails_with": "traceback"}, Run({A: FAIL}), "wrong-reason", "not with `traceback`"),
        ({"green": (B,)}, Run({A: FAIL, B: FAIL}), "wrong-reason", f"{B} must stay green"),
        ({"red": (A, B), "generated": True}, Run({A: PASS, B: FAIL}), "caught", ""),
        ({"red": (A, B), "generated": True}, Run({A: BROKE, B: FAIL}), "caught", ""),
        ({"red": (A, B), "generated": True}, Run({A: PASS, B: BROKE}), "broken", B),
        ({"red": (A, B), "generated": True}, Run({A: PASS, B: SKIP}), "survived", "Every test"),
    ],
)
def test_with_the_bug(keys, run, verdict, cause):
    judgement = verdicts.judge(replace(BUG, **keys), run)
    assert judgement.verdict == verdict
    assert cause in judgement.cause
    assert (judgement.output == "traceback") == (verdict in ("broken", "wrong-reason"))


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (Run({A: PASS, f"{B}[1]": SKIP, f"{B}[2]": PASS, "t/x.py::c": FAIL}), None),
        (Run({A: FAIL}), Judgement("stale", f"{B} is not collected, or is deselected.")),
        (Run({A: PASS, B: SKIP}), Judgement("stale", f"{B} is skipped or xfailed.")),
        (
            Run({A: PASS, B: FAIL}),
            Judgement("baseline-red", f"{B} fails without the bug.", "traceback"),
        ),
        (
            Run(uncollected={"t/x.py": BROKE}),
            Judgement("baseline-red", f"{A} fails without the bug.", "traceback"),
        ),
        (Run(cut_short=TIMEOUT), Judgement("timeout", "Even without the bug: slow", "log")),
    ],
)
def test_without_the_bug(run, expected):
    assert verdicts.judge_control(replace(BUG, green=(B,)), run) == expected


@pytest.mark.parametrize(
    ("sabotaged", "verdict"),
    [
        (Run({A: PASS}), "not-loaded"),
        (Run({A: FAIL}), "survived"),
        (Run(uncollected={".": BROKE}), "survived"),
        (Run(), "survived"),
        (Run({A: PASS}, cut_short=TIMEOUT), "survived"),
    ],
)
def test_with_the_file_replaced(sabotaged, verdict):
    assert verdicts.judge_loading(BUG, SURVIVED, sabotaged).verdict == verdict


def test_repeats():
    assert verdicts.agree([CAUGHT, CAUGHT]) == CAUGHT
    assert verdicts.agree([SURVIVED, TIMEOUT]) == TIMEOUT
    assert verdicts.agree([CAUGHT, TIMEOUT, SURVIVED]) == Judgement(
        "flaky", "Caught in 1 of 3 runs. In another: slow", "log"
    )


def test_only_a_passing_test_that_reaches_a_check_turns_red():
    baseline = Run({"a": PASS, "b": PASS, "c": FAIL, "d": PASS, "e": PASS})
    assert verdicts.turned_red(baseline, Run({"a": FAIL, "b": BROKE, "c": FAIL, "d": PASS})) == [
        "a"
    ]


def test_a_function_is_listed_bare_only_if_all_its_cases_went_red():
    cases = [f"{A}[1]", f"{A}[x::y]", f"{B}[1]", f"{B}[2]"]
    run = Run(dict(zip(cases, [FAIL, FAIL, FAIL, PASS], strict=True)))
    assert verdicts.listable(Run(dict.fromkeys(cases, PASS)), run) == (A, f"{B}[1]")


def test_a_survey_needs_one_red_test():
    def judged(run):
        return verdicts.judge_survey(Run({A: PASS}), run)

    assert judged(Run({A: FAIL})) is None
    assert judged(Run({A: FAIL}, cut_short=TIMEOUT)) == TIMEOUT
    assert judged(Run({A: PASS})) == Judgement("survived", "No test goes red, of 1 that pass.")
    assert judged(Run(uncollected={"t/x.py": BROKE})).verdict == "broken"


CRASH = Outcome("failed", "TypeError: stand-in has no length", "crash")
SAW_THE_STAND_IN = Outcome("failed", "AssertionError: 'stand-in' != 'mail'")


@pytest.mark.parametrize(
    ("run", "placebo"),
    [
        ({A: FAIL, B: PASS}, {A: PASS, B: CRASH}),
        ({A: CRASH, B: FAIL}, {A: CRASH, B: PASS}),
        ({A: FAIL, B: PASS}, {A: SAW_THE_STAND_IN, B: PASS}),
    ],
)
def test_a_catch_stands_if_a_red_test_bears_the_placebo(run, placebo):
    assert verdicts.judge_placebo(replace(BUG, red=(A, B)), Run(run), Run(placebo)) == CAUGHT


@pytest.mark.parametrize("upset", [CRASH, FAIL])
def test_a_catch_that_the_placebo_explains_is_broken(upset):
    run, placebo = Run({A: BROKE, B: FAIL}), Run({A: PASS, B: upset})
    cause = f"{B} fails on the stand-in job or id, even with no bug: {upset.headline}"
    judgement = verdicts.judge_placebo(replace(BUG, red=(A, B)), run, placebo)
    assert judgement == Judgement("broken", cause, upset.output)


def test_a_placebo_that_is_cut_short_proves_no_catch():
    assert verdicts.judge_placebo(BUG, Run({A: FAIL}), Run(cut_short=TIMEOUT)) == TIMEOUT
