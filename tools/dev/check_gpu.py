#!/usr/bin/env python3
"""Runs every check and benchmark that needs a GPU, in a built checkout or in the archive that --pack makes."""

import argparse
import io
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpu_pack import pack
from gpu_steps import ROOT, SANITIZER, Command, Step, environment, parts

PASS, FAIL, SKIP = "PASS", "FAIL", "SKIP"
# How a command says that it left its check out: with this status, or in GoogleTest's or unittest's words.
SKIPPED_STATUS, SKIPPED_TEXT = 77, re.compile(r"(?m)^\[  PASSED  \] 0 tests|^OK \(skipped")
# compute-sanitizer cannot work in some virtual machines.
UNSUPPORTED = "Device not supported"
# Of each command's output, so that a flood of errors leaves the archive small.
MOST_LOG_BYTES = 256 << 10


@dataclass(frozen=True)
class Outcome:
    verdict: str
    label: str
    reason: str = ""
    output: str = ""


def execute(variables: dict[str, str], deadline: float, label: str, command: Command) -> Outcome:
    if time.monotonic() >= deadline:
        return Outcome(FAIL, label, "no time was left")
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(command, cwd=ROOT, env=variables, stdout=log, stderr=log, process_group=0)
        except OSError as error:
            return Outcome(FAIL, label, str(error))
        try:
            status = process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            status = None
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # With its compilers, which would slow the next step.
        log.seek(0)
        output = log.read(MOST_LOG_BYTES // 2)
        if (left_out := os.fstat(log.fileno()).st_size - MOST_LOG_BYTES) > 0:
            log.seek(left_out, os.SEEK_CUR)
            output += b"\n[%d bytes left out]\n" % left_out
        text = (output + log.read()).decode(errors="replace")
    if status == SKIPPED_STATUS or (status == 0 and SKIPPED_TEXT.search(text)):
        return Outcome(SKIP, label, text.strip().rpartition("\n")[2], text)
    if command[0] == SANITIZER and UNSUPPORTED in text:
        return Outcome(SKIP, label, UNSUPPORTED, text)
    if status == 0:
        return Outcome(PASS, label, output=text)
    return Outcome(FAIL, label, "out of time" if status is None else f"exit status {status}", text)


def run(step: Step, variables: dict[str, str], deadline: float) -> list[Outcome]:
    if step.lacks:
        return [Outcome(SKIP, step.name, f"{step.lacks} is not installed")]
    try:
        commands = step.commands()
    except (OSError, subprocess.SubprocessError) as error:
        return [Outcome(FAIL, step.name, str(error), getattr(error, "output", None) or "")]
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        outcomes = list(pool.map(partial(execute, variables | step.variables, deadline), commands, commands.values()))
    return outcomes or [Outcome(FAIL, step.name, "it found nothing to run")]


def summarize(step: Step, outcomes: list[Outcome], seconds: float) -> str:
    verdicts = [outcome.verdict for outcome in outcomes]
    verdict = next(each for each in (FAIL, PASS, SKIP) if each in verdicts)
    lines = [
        f"{verdict} {step.name}, {seconds:.0f} s" + f", {verdicts.count(PASS)} of {len(verdicts)}" * (len(verdicts) > 1)
    ]
    remarks = [f"{each.verdict} {each.label}: {each.reason}" for each in outcomes if each.verdict != PASS]
    shown = "\n".join(found for each in outcomes for found in re.findall(step.shown, each.output))
    remarks = remarks[:5] + shown.splitlines()[:15]
    return "\n".join(lines + [f"    {remark[:300]}" for remark in remarks]) + "\n"


def save(logs: dict[str, str], path: Path) -> None:
    with tarfile.open(path, "w:gz") as archive:
        for name, text in logs.items():
            member = tarfile.TarInfo(f"{name}.log")
            member.size, member.mtime = len(text.encode()), time.time()
            archive.addfile(member, io.BytesIO(text.encode()))


def check(steps: list[Step], archive: Path, patience: int) -> bool:
    variables, logs, failed = environment(), {"summary": ""}, False
    deadline = time.monotonic()
    for step in steps:
        start = time.monotonic()
        deadline += patience * step.seconds  # A step may use the time that those before it left.
        outcomes = run(step, variables, deadline)
        failed |= any(outcome.verdict == FAIL for outcome in outcomes)
        summary = summarize(step, outcomes, time.monotonic() - start)
        print(summary, end="", flush=True)
        logs["summary"] += summary
        logs[step.name] = "".join(f"==== {each.verdict} {each.label} {each.reason}\n{each.output}" for each in outcomes)
        save(logs, archive)  # After each step, as the machine may be taken away.
    print(f"The logs are in {archive}")
    return not failed


def main() -> int:
    listing = "\n".join(
        f"  {part}, at most {sum(step.seconds for step in steps)} s: {', '.join(step.name for step in steps)}"
        for part, steps in parts(tiny=False).items()
    )
    parser = argparse.ArgumentParser(
        prog="tools/dev/check_gpu",
        description=__doc__,
        epilog=f"The parts and their steps, the most valuable first:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a part or a step (default: all)")
    parser.add_argument(
        "--logs", type=Path, default=ROOT / "build/gpu", metavar="FOLDER", help="for one archive of logs"
    )
    parser.add_argument("--tiny", action="store_true", help="rehearse: a sample of the tests, and small models")
    parser.add_argument(
        "--pack",
        type=Path,
        nargs="?",
        const=ROOT / "build/gpu/frit-gpu.tar.gz",
        metavar="FILE",
        help="pack the build for a machine with a GPU but no network (default: build/gpu/frit-gpu.tar.gz)",
    )
    parser.add_argument("--build", type=Path, metavar="FOLDER", help="with --pack: take this build as it is")
    arguments = parser.parse_args()
    if arguments.pack:
        if not arguments.build:
            subprocess.run([ROOT / "dev", "build", "frit_cuda_tests"], check=True)
        pack(arguments.build or ROOT / "build", arguments.pack)
        return 0

    known = parts(arguments.tiny)
    names = arguments.names or list(known)
    known |= {step.name: [step] for steps in known.values() for step in steps}
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no such part or step: {', '.join(unknown)}")
    arguments.logs.mkdir(parents=True, exist_ok=True)
    archive = arguments.logs / f"check_gpu-{'-'.join(arguments.names) or 'all'}.tar.gz"
    patience = 10 if arguments.tiny else 1  # An emulator on a busy machine is slow.
    return 0 if check([step for name in names for step in known[name]], archive, patience) else 1


if __name__ == "__main__":
    sys.exit(main())
