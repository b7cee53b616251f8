"""Times single operators, each in a process of its own. A time is the lower quartile of the runs in the best round."""

import multiprocessing
import time
from collections.abc import Iterator
from typing import Any

import frit
import numpy as np
import onnxruntime
from common import Array, Feeds

from field.operator_cases import CASES
from field.timing import Timing, Wanted, load

TURN_SECONDS = 0.06
LIMIT_SECONDS = 15
# Here Frit rounds to the nearest level, as ONNX's reference does, and ONNX Runtime rounds down.
ROUNDED_DOWN = {"Resize linear uint8 NHWC 1080p /2"}


def measure(runtime: Any, model: bytes, feeds: Feeds, threads: int) -> tuple[float, list[Array]]:
    """The session ends with the call, so that its threads cannot spin on."""
    run = load(runtime, model, threads)
    results, end = run(feeds), time.perf_counter() + TURN_SECONDS
    times: list[float] = []
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 4], results


def difference(ours: list[Array], theirs: list[Array], rounded_down: bool) -> str:
    for a, b in zip(ours, theirs, strict=True):
        if a.shape != b.shape or a.dtype != b.dtype:
            return f"{a.dtype}{a.shape} for {b.dtype}{b.shape}"
        if a.dtype.kind == "f":
            error = np.abs(a.astype(float) - b).max(initial=0) / max(1e-30, float(np.abs(b).max(initial=0)))
            if not error <= (2e-3 if a.dtype == np.float16 else 1e-4):
                return f"differs by {error:.1e}"
        elif not (np.isin(a - b, (0, 1)).all() if rounded_down else np.array_equal(a, b)):
            return f"{np.mean(a != b):.1%} differ"
    return ""


def time_case(name: str, threads: int, rounds: int) -> Timing:
    model, feeds = CASES[name]()
    turns = [measure(runtime, model, feeds, threads) for runtime in [frit, onnxruntime] * rounds]
    ours, theirs = (min(seconds for seconds, _ in turns[first::2]) for first in (0, 1))
    return Timing(name, ours, theirs, theirs / ours, difference(turns[-2][1], turns[-1][1], name in ROUNDED_DOWN))


def time_all(wanted: Wanted, threads: int, rounds: int) -> Iterator[Timing]:
    for name in filter(wanted, CASES):
        with multiprocessing.get_context("fork").Pool(1) as process:
            try:
                yield process.apply_async(time_case, (name, threads, rounds)).get(LIMIT_SECONDS)
            except multiprocessing.TimeoutError:
                yield Timing(name, fault=f"no result in {LIMIT_SECONDS} s")
            except Exception as problem:
                yield Timing(name, fault=str(problem))
