"""Times a whole network. The speed-up is the median over rounds in which the two runtimes take turns."""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import frit
import numpy as np
import onnxruntime
from common import Array, Feeds
from runtimes import Run

from field.timing import Timing, load


@dataclass(frozen=True)
class Network:
    name: str
    path: Path
    feeds: Feeds
    tolerance: float | None = 1e-3  # None if the network amplifies rounding, and so needs a check of its own.


def error(expected: Array, actual: Array) -> float:
    """The largest difference over the largest magnitude."""
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return np.inf
    expected = expected.astype(float)
    return float(np.abs(expected - actual).max(initial=0) / (np.abs(expected).max(initial=0) + 1e-30))


def seconds(run: Run, feeds: Feeds) -> float:
    time.sleep(0.08)  # The other runtime's workers stop spinning.
    run(feeds)
    times: list[float] = []
    end = time.perf_counter() + 0.1
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return median(times)


def time_network(network: Network, threads: int, rounds: int) -> Timing:
    name, feeds = network.name, network.feeds
    try:
        theirs, ours = (load(runtime, str(network.path), threads) for runtime in (onnxruntime, frit))
        worst = np.max([error(*pair) for pair in zip(theirs(feeds), ours(feeds), strict=True)])
    except frit.Fail as problem:
        return Timing(name, fault=str(problem))
    if network.tolerance is not None and not worst <= network.tolerance:
        return Timing(name, fault=f"differs by {worst:.1e}")
    times = [(seconds(theirs, feeds), seconds(ours, feeds)) for _ in range(rounds)]
    their_times, our_times = zip(*times, strict=True)
    return Timing(name, median(our_times), median(their_times), median(a / b for a, b in times))
