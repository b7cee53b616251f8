"""Holds text generation and transcription against their peers on published models, or times them."""

import argparse
import os
import sys

from .benchmark import benchmark, timed_model
from .chat import check_chat
from .speech import check_speech
from .transformers_checks import CHECKS

CHECKS["chat"] = check_chat
CHECKS["whisper-tiny"] = check_speech


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-generation", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CHECKS), metavar="MODEL", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--bench", action="store_true", help="time GPT-2 instead")
    parser.add_argument("--int4", type=int, choices=(0, 4), help="with 4-bit weights, at this accuracy level")
    parser.add_argument("--context", type=int, default=512, help="tokens in the timed prompt")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if arguments.bench:
        return (
            0 if benchmark(timed_model(arguments.int4), arguments.context, arguments.threads, arguments.rounds) else 1
        )
    if unknown := set(arguments.models) - CHECKS.keys():
        parser.error(f"no such model: {', '.join(unknown)}")

    failed = False
    for name in arguments.models:
        for passed, finding in CHECKS[name]():
            print(f"{'PASS' if passed else 'FAIL'} {name}: {finding}", flush=True)
            failed |= not passed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
