"""What a client tells the driver: its work, and how to run that once on a side."""

import pickle
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import Array

from dropin.side import Side

Work = Callable[[], list[Array]]


@dataclass(frozen=True)
class Trial:
    """One process on one side."""

    results: list[Array]
    start_up: float  # Seconds until the first result.
    steady: float  # Seconds that the work takes after that.


@dataclass(frozen=True)
class Case:
    """A row of the table. For a native program, `trial` calls `Side.run` and reads the times from what that prints."""

    work: str
    trial: Callable[[Side], Trial]
    tolerance: float = 1e-4  # Of `largest_error`, for floats. Integers and strings must be equal.


def in_python(start: Callable[..., Work], *arguments: object) -> Callable[[Side], Trial]:
    """A trial in a new Python. `start(*arguments)` imports the client, loads its model, and returns the work."""

    def trial(side: Side) -> Trial:
        with tempfile.TemporaryDirectory() as folder:
            job, answer = Path(folder, "job"), Path(folder, "answer")
            job.write_bytes(pickle.dumps((partial(start, *arguments), side)))
            side.run([sys.executable, "-m", "dropin.worker", job, answer])
            result: Trial = pickle.loads(answer.read_bytes())
            return result

    return trial
