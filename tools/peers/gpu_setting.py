"""Where the GPU benchmarks run, and how they report."""

import copy
from dataclasses import dataclass
from typing import Any

import frit
from benchmark import print_row

WARM_UP_RUNS = 5  # Both Frit and PyTorch record a graph within these.


@dataclass(frozen=True)
class Setting:
    tiny: bool  # Small models, and PyTorch on the CPU. That tests the scripts and measures nothing.
    provider: str  # Frit's.
    precision: str = "fp16"

    @property
    def device(self) -> str:
        """PyTorch's."""
        return "cpu" if self.tiny else "cuda"

    @property
    def rounds(self) -> int:
        return 1 if self.tiny else 5

    @property
    def seconds(self) -> float:
        """Of each runtime's turn in a round."""
        return 0 if self.tiny else 0.1

    def size(self, full: int) -> int:
        """Of a batch or a sequence."""
        return max(1, full // 16) if self.tiny else full

    def options(self) -> frit.SessionOptions:
        return frit.SessionOptions(precision=self.precision)

    def place(self, value: Any, exact: bool = False) -> Any:
        """A copy of a module or a tensor on the device, in the precision that is timed or else in float32."""
        import torch

        moved = copy.deepcopy(value).to(self.device)
        is_integer = isinstance(moved, torch.Tensor) and not moved.is_floating_point()
        return moved if exact or self.precision != "fp16" or is_integer else moved.half()

    def configure_torch(self, exact: bool = False) -> None:
        import torch

        torch.backends.cudnn.benchmark = not exact
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = self.precision == "tf32" and not exact

    def compile(self, function: Any) -> Any:
        import torch

        torch.compiler.reset()
        how = {"backend": "eager"} if self.tiny else {"mode": "reduce-overhead"}
        return torch.compile(function, dynamic=False, **how)


def print_heading() -> None:
    print_row(["Case", "Measure", "Result", "Target", "Verdict", "Detail"])
    print_row(["---", "---", "---:", "---:", "---", "---"])


def report(
    case: str,
    measure: str,
    result: str,
    target: str,
    met: bool | None,
    correct: bool,
    detail: str,
    counts: dict[str, int],
) -> bool:
    """Prints one row, and returns whether Frit was right and took no slower way.

    `met` is None where there is no target, and `counts` is what the row added to the provider's counters.
    """
    refusals = sum(count for name, count in counts.items() if name.endswith("refusals") or name.startswith("failed"))
    fell_back = refusals > 0 or counts.get("graph_replays") == 0
    verdict = (
        "WRONG OUTPUT" if not correct else "FELL BACK" if fell_back else {True: "met", False: "missed", None: ""}[met]
    )
    counted = ", ".join(f"{name} {count}" for name, count in counts.items() if count or name == "graph_replays")
    print_row([case, measure, result, target, verdict, "; ".join(filter(None, [detail, counted]))])
    return correct and not fell_back
