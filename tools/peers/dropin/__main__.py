"""Runs each client's cases on both sides in alternating rounds, and prints the table."""

import argparse
import importlib
import pkgutil
import statistics
import sys

import numpy as np
from common import Array
from exporting import CACHE
from runtimes import largest_error

import dropin
from dropin import clients
from dropin.case import Case, Trial
from dropin.side import Failure, Side

ROW = "{:22} {:42} {:16} {:>8} {:>8} {:>6}  {:>9} {:>9} {:>6}"
HEADING = "\n".join(
    [
        f"{'':83}{'Start-up, s':^24}  {'Steady work, ms':^26}".rstrip(),
        ROW.format("Client", "Work", "Results", "ORT", "Frit", "Ratio ", "ORT", "Frit", "Ratio "),
    ]
)


def difference(results: list[Array], expected: list[Array]) -> float:
    if len(results) != len(expected) or not any(array.size for array in expected):
        return np.inf  # A client that finds nothing on both sides has shown nothing.
    return max(
        largest_error([got], [want]) if want.dtype.kind == "f" else 0 if np.array_equal(got, want) else np.inf
        for got, want in zip(results, expected, strict=True)
    )


def alternate(case: Case, rounds: int, threads: int) -> tuple[list[Trial], list[Trial]]:
    """The trials of ONNX Runtime and of Frit. They take turns at going first, so that drift favours neither."""
    trials: dict[bool, list[Trial]] = {False: [], True: []}
    for number in range(rounds):
        for is_frit in (False, True) if number % 2 else (True, False):
            trials[is_frit].append(case.trial(Side(is_frit, threads)))
    return trials[False], trials[True]


def times(theirs: list[float], ours: list[float], digits: int) -> list[str]:
    real, frit = statistics.median(theirs), statistics.median(ours)
    return [f"{real:.{digits}f}", f"{frit:.{digits}f}", f"{real / frit:.2f}{'*' if real < frit else ' '}"]


def check(client: str, case: Case, rounds: int, threads: int) -> bool:
    try:
        theirs, ours = alternate(case, rounds, threads)
    except Failure as failure:
        print(ROW.format(client, case.work, "FAILED", *[""] * 6).rstrip(), flush=True)
        print(f"{client}: {failure}", file=sys.stderr)
        return False
    error = max(difference(trial.results, theirs[0].results) for trial in ours)
    agrees = error <= case.tolerance
    start_up = times([trial.start_up for trial in theirs], [trial.start_up for trial in ours], 2)
    steady = times([1e3 * trial.steady for trial in theirs], [1e3 * trial.steady for trial in ours], 1)
    verdict = f"{'agree' if agrees else 'DIFFER'}, {error:.0e}" if error else "equal"
    print(ROW.format(client, case.work, verdict, *start_up, *steady).rstrip(), flush=True)
    return agrees


def main() -> int:
    modules = {module.name.replace("_", "-"): module.name for module in pkgutil.iter_modules(clients.__path__)}
    parser = argparse.ArgumentParser(prog="./dev test-dropin", description=dropin.__doc__)
    parser.add_argument("clients", nargs="*", metavar="CLIENT", help=f"any of {', '.join(modules)}; default: all")
    parser.add_argument("--rounds", type=int, default=3, help="processes on each side; default: 3")
    parser.add_argument("--quick", dest="rounds", action="store_const", const=1, help="one round")
    parser.add_argument("--threads", type=int, default=0, help="threads of each session; default: the client's choice")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.clients if name not in modules]:
        parser.error(f"no client is called {unknown[0]}; choose from {', '.join(modules)}")
    if arguments.rounds < 1 or arguments.threads < 0:
        parser.error("--rounds must be at least 1, and --threads at least 0")

    # Downloads and exports come first, so that what they print does not break up the table.
    cases: list[tuple[str, Case]] = []
    for name in arguments.clients or modules:
        folder = CACHE / "clients" / name
        folder.mkdir(parents=True, exist_ok=True)
        cases += [(name, case) for case in importlib.import_module(f"dropin.clients.{modules[name]}").cases(folder)]

    print(HEADING, flush=True)
    passed = [check(name, case, arguments.rounds, arguments.threads) for name, case in cases]
    print("Start-up is imports, loading and the first result. A ratio is ORT's time over Frit's; * marks one under 1.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
