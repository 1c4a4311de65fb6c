"""Interleaved timing, so that a busy machine slows every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measured value, the bound that it should keep, and the timings behind it."""

    name: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""


def race(contenders: Mapping[str, Callable[[], object]], *, rounds: int) -> dict[str, float]:
    """Median seconds per call for each contender, taking turns, after one warm-up round."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            started = time.perf_counter()
            contender()
            samples[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[1:]) for name, seconds in samples.items()}


def speedup(name: str, ours: float, theirs: float, *, at_least: float | None = None) -> Figure:
    """How many times cheaper `ours` is than `theirs`, both in seconds."""
    detail = f"{duration(ours)} against {duration(theirs)}"
    return Figure(name, theirs / ours, at_least=at_least, detail=detail)


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
