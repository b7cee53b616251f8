"""What the suites share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from runtimes import Run

# Whether the case of this name is to run.
Wanted = Callable[[str], object]


@dataclass(frozen=True)
class Timing:
    name: str
    ours: float = math.nan  # In seconds.
    theirs: float = math.nan
    speed_up: float = math.nan
    fault: str = ""


def load(runtime: Any, model: str | bytes, threads: int) -> Run:
    """`runtime` is the module frit or onnxruntime, which are called alike."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return partial(runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run, None)
