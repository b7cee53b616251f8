"""Holds text generation and transcription against their peers on published models, or times them."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial

from .benchmark import ROWS, run_row
from .benchmark_models import model_path
from .chat import check_chat
from .concurrency import check_concurrency
from .families import check_families
from .speech import benchmark_speech, check_speech
from .transformers_checks import TEXT_CHECKS

CHECKS: dict[str, Callable[[], Iterator[tuple[bool, str]]]] = TEXT_CHECKS | {
    "chat": check_chat,
    "whisper-tiny": check_speech,
    "families": check_families,
    "concurrency": lambda: check_concurrency(model_path("genai-int4")),
}

# Each takes the threads and the rounds, prints its figures, and says whether they meet their targets.
BENCHMARKS: dict[str, Callable[[int, int], bool]] = {name: partial(run_row, row) for name, row in ROWS.items()}
BENCHMARKS["speech"] = benchmark_speech
BENCHMARKS["speech-int8"] = partial(benchmark_speech, precision="int8", beams=(1,))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-generation", description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(CHECKS), metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument(
        "--bench", nargs="*", choices=BENCHMARKS, metavar="ROW", help=f"time all, or some of {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2, help="the targets are for 2")
    arguments = parser.parse_args()
    if arguments.bench is not None:
        met = [BENCHMARKS[name](arguments.threads, arguments.rounds) for name in arguments.bench or BENCHMARKS]
        return 0 if all(met) else 1
    if unknown := set(arguments.checks) - CHECKS.keys():
        parser.error(f"no such check: {', '.join(unknown)}")

    failed = False
    for name in arguments.checks:
        for passed, finding in CHECKS[name]():
            print(f"{'PASS' if passed else 'FAIL'} {name}: {finding}", flush=True)
            failed |= not passed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
