"""Where the GPU benchmarks run, and how they report."""

import copy
from dataclasses import dataclass
from typing import Any

import frit
import torch
from benchmark import print_row

WARM_UP_RUNS = 5  # Both Frit and PyTorch record a graph within these.


@dataclass(frozen=True)
class Setting:
    tiny: bool  # Small models on the CPU, which tests the scripts and measures nothing.

    @property
    def device(self) -> str:
        return "cpu" if self.tiny else "cuda"

    @property
    def rounds(self) -> int:
        return 1 if self.tiny else 5

    @property
    def seconds(self) -> float:
        """Of each runtime's turn in a round."""
        return 0 if self.tiny else 0.1

    def options(self) -> frit.SessionOptions:
        return frit.SessionOptions(precision="fp32" if self.tiny else "fp16")

    def place(self, value: Any, exact: bool = False) -> Any:
        """A copy of a module or a tensor on the device, in the precision that is timed or else in float32."""
        moved = copy.deepcopy(value).to(self.device)
        is_integer = isinstance(moved, torch.Tensor) and not moved.is_floating_point()
        return moved if exact or self.tiny or is_integer else moved.half()

    def compile(self, function: Any) -> Any:
        torch.compiler.reset()
        how = {"backend": "eager"} if self.tiny else {"mode": "reduce-overhead"}
        return torch.compile(function, dynamic=False, **how)

    def synchronize(self) -> None:
        if not self.tiny:
            torch.cuda.synchronize()


def print_heading() -> None:
    print_row(["Case", "Measure", "Result", "Target", "Verdict", "Detail"])
    print_row(["---", "---", "---:", "---:", "---", "---"])


def report(case: str, measure: str, result: str, target: str, met: bool | None, correct: bool, detail: str) -> bool:
    """Prints one row, and returns `correct`. `met` is None where there is no target."""
    verdict = {True: "met", False: "missed", None: ""}[met] if correct else "WRONG OUTPUT"
    print_row([case, measure, result, target, verdict, detail])
    return correct
