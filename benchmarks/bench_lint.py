"""`strictmocks lint` on a made-up repository, against merely parsing half of its files.

The Python files are the standard library's modules of 4 to 24 KB, repeated, and the TypeScript
ones are generated. One in 20 also gets a producer, which imports its id builder and its enqueue
helper from another file. One producer in 10 has a bug.
"""

import ast
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tree_sitter_typescript
from tree_sitter import Language, Parser

from benchmarks.timing import Figure, duration, race, speedup

HELPERS = """
from bullmq import Queue
queue = Queue("mail")

async def enqueue(name, data, job_id):
    await queue.add(name, data, {"jobId": job_id, "attempts": 3})

def make_id(label, key):
    return f"{label}-{key}"
"""
PRODUCER = """
from app.jobs import enqueue, make_id, queue

async def notify(user):
    await enqueue("notify", {}, make_id("LABEL", user.id))
    await queue.add("audit", {}, {"jobId": make_id("audit", user.id)})
"""
SCRIPT_HELPERS = """
import { Queue } from "bullmq";
export const queue = new Queue("mail");
export const enqueue = (name: string, jobId: string) => queue.add(name, {}, { jobId });
export const makeId = (label: string, key: string) => `${label}-${key}`;
"""
SCRIPT_PRODUCER = """
import { enqueue, makeId, queue } from "../jobs";
export async function notify(user: User) {
  await enqueue("notify", makeId("LABEL", user.id));
  await queue.add("audit", {}, { jobId: makeId("audit", user.id) });
}
"""
SCRIPT_FILLER = """
export async function listNUMBER(db: Database, query: Query = {}): Promise<Row[]> {
  const { page = 1, size = 20 } = query;
  try {
    const rows = await db.rows.findMany({ where: { owner: query.owner }, skip: page * size });
    return rows.filter((row) => !row.hidden).map((row) => ({ ...row, key: `row:${row.id}` }));
  } catch (error) {
    throw new ListFailed("could not list", { cause: error });
  }
}
"""


def measure() -> Iterator[Figure]:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    modules = [path.read_bytes() for path in library if 4_000 < path.stat().st_size < 24_000]
    script = "".join(SCRIPT_FILLER.replace("NUMBER", str(n)) for n in range(25)).encode()
    typescript = Parser(Language(tree_sitter_typescript.language_typescript()))
    with tempfile.TemporaryDirectory() as scratch:
        small, large, scripts = (Path(scratch, name) for name in ("small", "large", "scripts"))
        paths = _repository(small, 2_000, ".py", modules)
        yield _against_parsing("Python", small, paths, ast.parse)
        paths = _repository(scripts, 2_000, ".ts", [script])
        yield _against_parsing("TypeScript", scripts, paths, typescript.parse)

        _repository(large, 20_000, ".py", modules)
        sizes = {"small": partial(_lint, small, 2_000), "large": partial(_lint, large, 20_000)}
        seconds = race(sizes, rounds=1)
        yield Figure(
            "lint 20,000 Python files, against 2,000",
            seconds["large"] / seconds["small"],
            at_most=12,
            detail=f"{duration(seconds['large'])} against {duration(seconds['small'])}",
        )


def _against_parsing(
    language: str, root: Path, paths: list[Path], parse: Callable[[bytes], object]
) -> Figure:
    def parse_half() -> None:
        for path in paths[:1_000]:
            parse(path.read_bytes())

    seconds = race({"lint": partial(_lint, root, 2_000), "parse": parse_half}, rounds=3)
    name = f"lint 2,000 {language} files, against parsing 1,000"
    return speedup(name, seconds["lint"], seconds["parse"], at_least=1)


def _repository(root: Path, size: int, suffix: str, fillers: list[bytes]) -> list[Path]:
    helpers, producer = (
        (HELPERS, PRODUCER) if suffix == ".py" else (SCRIPT_HELPERS, SCRIPT_PRODUCER)
    )
    paths = [root / "app" / f"part{n // 50}" / f"module{n}{suffix}" for n in range(size - 1)]
    for n, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        extra = producer.replace("LABEL", "a:b" if n % 200 == 0 else "a") if n % 20 == 0 else ""
        path.write_bytes(fillers[n % len(fillers)] + extra.encode())
    (root / "app" / f"jobs{suffix}").write_text(helpers)
    return paths


def _lint(root: Path, size: int) -> None:
    """The whole command, with Python's start-up."""
    command = [sys.executable, "-m", "strictmocks", "lint", str(root)]
    summary = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert summary.startswith(f"{size // 200} findings in {size} files."), summary
