"""Writes the project that bench_mutate.py measures: 200 tests over SQLAlchemy and bullmq."""

from pathlib import Path

MODULES = 20
FUNCTIONS = 10

PYPROJECT = """\
[tool.pytest.ini_options]
testpaths = ["tests"]
pythonpath = ["."]

[tool.mutmut]
source_paths = ["shop"]
"""

MODULE = """\
from bullmq import Queue
from sqlalchemy import Column, Integer, MetaData, Table, func, insert, select

metadata = MetaData()
orders = Table("orders", metadata, Column("amount", Integer))
QUEUE_TYPE = Queue
STORE, TOTAL = insert(orders), select(func.sum(orders.c.amount))
"""

FUNCTION = """

def charge_{n}(connection, price):
    connection.execute(STORE, dict(amount=price + {fee}))
    return connection.scalar(TOTAL)
"""

TEST_MODULE = """\
import pytest
from sqlalchemy import create_engine

from shop import billing_{m} as billing


@pytest.fixture
def connection():
    engine = create_engine("sqlite://")
    billing.metadata.create_all(engine)
    with engine.connect() as connection:
        yield connection
    engine.dispose()
"""

TEST = """

def test_charge_{n}(connection):
    assert billing.charge_{n}(connection, 1000) == 1000 + {fee}
"""

BUG = """\
title = "The fee is taken off instead of added"
red = ["tests/test_billing_{m}.py::test_charge_{n}"]

[[edit]]
file = "shop/billing_{m}.py"
find = "price + {fee})"
replace = "price - {fee})"
"""


def write_project(root: Path, *, bugs: int, other_files: int = 0) -> Path:
    files = {"pyproject.toml": PYPROJECT, "shop/__init__.py": "", ".gitignore": "mutants/\n"}
    for m in range(MODULES):
        numbers = [{"n": n, "fee": n + 1} for n in range(FUNCTIONS)]
        files[f"shop/billing_{m}.py"] = MODULE + "".join(FUNCTION.format(**one) for one in numbers)
        tests = "".join(TEST.format(**one) for one in numbers)
        files[f"tests/test_billing_{m}.py"] = TEST_MODULE.format(m=m) + tests
    for index in range(bugs):
        n, m = divmod(index, MODULES)
        files[f"mutation/bug-{index:03}.toml"] = BUG.format(m=m, n=n, fee=n + 1)
    for index in range(other_files):
        files[f"assets/{index // 100}/{index}.txt"] = f"asset {index}\n" * 50
    return write_files(root, files)


def write_files(root: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root
