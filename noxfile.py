"""The environments that one virtual environment cannot stand for."""

import nox

nox.options.default_venv_backend = "uv"
nox.options.error_on_missing_interpreters = True

EXTRAS = "bullmq,rq,hypothesis,sql,postgres,lint-js,mutmut"
OLD_BULLMQ = ["2.15", "2.25"]
QUEUE_TESTS = ["tests/queues", "tests/server"]


def install(session: nox.Session, extras: str, *more: str) -> None:
    session.install("--quiet", "--editable", f".[{extras}]", "--group", "test", *more)


@nox.session(tags=["versions"])
@nox.parametrize("bullmq", OLD_BULLMQ)
def old_bullmq(session: nox.Session, bullmq: str) -> None:
    install(session, "bullmq,hypothesis", f"bullmq=={bullmq}.*")
    session.run("pytest", "-q", "-n", "auto", *QUEUE_TESTS, "examples")


@nox.session(tags=["versions"])
def arq(session: nox.Session) -> None:
    install(session, "arq,hypothesis")
    session.run(
        "coverage",
        "run",
        "-m",
        "pytest",
        "-q",
        *QUEUE_TESTS,
        "tests/test_docs.py",
        "-k",
        "not docs or arq",
    )
    session.run("strictmocks", "mutate", "mutation/arq")


@nox.session
def arq_conformance(session: nox.Session) -> None:
    install(session, "arq,hypothesis")
    session.run("pytest", "-q", "tests/conformance/test_real_redis.py")


@nox.session
def arq_bench(session: nox.Session) -> None:
    install(session, "arq")
    session.run("python", "-m", "benchmarks", "rq_and_arq")


@nox.session(python=["3.11", "3.12", "3.13"], tags=["matrix"])
@nox.parametrize("bullmq", [*OLD_BULLMQ, "3"])
def suite(session: nox.Session, bullmq: str) -> None:
    install(session, EXTRAS, f"bullmq=={bullmq}.*")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python="3.11", tags=["matrix"])
def lowest(session: nox.Session) -> None:
    project = nox.project.load_toml("pyproject.toml")["project"]
    wanted = [
        project["dependencies"],
        *(project["optional-dependencies"][e] for e in EXTRAS.split(",")),
    ]
    bounds = [line.replace(">=", "==") for lines in wanted for line in lines if ">=" in line]
    install(session, EXTRAS, *bounds)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)
