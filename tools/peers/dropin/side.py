"""A side of the comparison: a runtime, and a way to run a process on that and no other."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import ROOT

DROPIN = ROOT / "build/dropin"
REAL = Path(sys.prefix, "real")  # Where ./dev puts ONNX Runtime: in the environment, but not installed in it.


class Failure(Exception):
    """A client stopped with an error, or ran on the wrong runtime."""


@dataclass(frozen=True)
class Side:
    is_frit: bool
    threads: int  # 0 leaves the client's default.

    @property
    def name(self) -> str:
        return "Frit" if self.is_frit else "ONNX Runtime"

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> str:
        """Runs `command` in an empty folder, and returns all that it printed."""
        folder = DROPIN if self.is_frit else REAL
        environment = os.environ | {"PYTHONPATH": f"{folder}:{ROOT / 'tools/peers'}", "LD_LIBRARY_PATH": str(folder)}
        if self.threads:
            environment["OMP_NUM_THREADS"] = str(self.threads)
        with tempfile.TemporaryDirectory() as work:
            # The dynamic loader names every library that it starts, in children and through dlopen too.
            environment |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{work}/loader", **(variables or {})}
            process = subprocess.run(
                command, cwd=work, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
            )
            log = "".join(file.read_text() for file in Path(work).glob("loader.*"))
        if process.returncode:
            raise Failure(f"exit status {process.returncode} on {self.name}:\n{process.stdout[-4000:]}")
        self._check_libraries({Path(path) for path in re.findall(r"calling init: (/.+)", log)})
        return process.stdout

    def _check_libraries(self, loaded: set[Path]) -> None:
        frit = {path for path in loaded if path.name.startswith("libfrit.so")}
        named = {path for path in loaded if path.name.startswith(("libonnxruntime.so", "onnxruntime_pybind11_state"))}
        real = {path for path in named if not path.resolve().is_relative_to(DROPIN.resolve())}
        wanted, unwanted = (frit, real) if self.is_frit else (real, frit)
        if not wanted or unwanted:
            found = ", ".join(map(str, sorted(frit | named))) or "no runtime"
            raise Failure(f"meant to run on {self.name} alone, but loaded {found}")
