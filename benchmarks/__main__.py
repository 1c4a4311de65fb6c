"""Print each benchmark's figures beside their targets, as Markdown tables."""

import importlib
import sys
from pathlib import Path

from benchmarks.timing import Figure


def row(figure: Figure) -> str:
    target, met = "", True
    if figure.at_least is not None:
        target, met = f"≥ {figure.at_least:g}", figure.value >= figure.at_least
    if figure.at_most is not None:
        target, met = f"≤ {figure.at_most:g}", figure.value <= figure.at_most
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.2f}"
    cells = [figure.name, f"{value} {figure.unit}", target + ("" if met else " (missed)")]
    return "| " + " | ".join([*cells, figure.detail]) + " |"


def main() -> None:
    every = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
    for name in sys.argv[1:] or every:
        print(f"\n| {name} | Measured | Target | Detail |\n|---|---|---|---|")
        for figure in importlib.import_module(f"benchmarks.bench_{name}").measure():
            print(row(figure), flush=True)


if __name__ == "__main__":
    main()
