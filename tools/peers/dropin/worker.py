"""The process in which a Python client runs: `python -m dropin.worker JOB ANSWER`."""

import importlib.metadata
import pickle
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from dropin.case import Trial, Work
from dropin.side import DROPIN, Side

STEADY_SECONDS = 1.5
LEAST_REPEATS = 2


def check_nothing_installed() -> None:
    for distribution in importlib.metadata.distributions(name="onnxruntime"):
        if (place := Path(str(distribution.locate_file("")))) != DROPIN:
            sys.exit(f"ONNX Runtime is installed in {place}, where it could stand in for what the drop-in lacks")


def limit_threads(threads: int) -> None:
    """Few clients have a setting for this, and ONNX Runtime reads none from the environment."""
    import onnxruntime

    create = onnxruntime.InferenceSession.__init__

    def create_limited(self: Any, model: Any, sess_options: Any = None, *rest: Any, **named: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        create(self, model, options, *rest, **named)

    onnxruntime.InferenceSession.__init__ = create_limited  # type: ignore[method-assign, assignment]


def steady_seconds(work: Work) -> float:
    times: list[float] = []
    while len(times) < LEAST_REPEATS or sum(times) < STEADY_SECONDS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main(job: Path, answer: Path) -> None:
    side: Side
    start, side = pickle.loads(job.read_bytes())
    if side.is_frit:
        check_nothing_installed()
    began = time.perf_counter()
    if side.threads:
        limit_threads(side.threads)
    work = start()
    results = work()
    start_up = time.perf_counter() - began
    answer.write_bytes(pickle.dumps(Trial(results, start_up, steady_seconds(work))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
