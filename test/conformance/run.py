"""Runs folders of ONNX backend tests through `frit test`, and holds the failures against exclusions.txt.

node, simple, pytorch-converted and pytorch-operator come with the onnx package. The others are Frit's own.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tarfile
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import onnx
from variants import VARIANTS, rewrite

HERE = Path(__file__).parent
ONNX_SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
OWN_SUITES = {
    "zoo": "cases/cases.tar.xz",
    "traps": "cases/cases.tar.xz",
    "quirks": "cases/quirks.tar.xz",
    "contrib": "contrib_ops/cases.tar.xz",
}


def find_cases(suite, scratch):
    root = Path(onnx.__file__).parent / "backend/test/data"
    if suite in OWN_SUITES:
        root = scratch
        with tarfile.open(HERE.parent / OWN_SUITES[suite]) as archive:
            archive.extractall(root, (member for member in archive if member.name.startswith(suite)), filter="data")
    return sorted(model.parent for model in (root / suite).glob("*/model.onnx"))


def fits(command):
    """Windows takes 32,767 characters."""
    line = subprocess.list2cmdline(command)
    return "frit.exe" not in line or len(line) < 32_000


def find_failures(command, cases):
    """Why each case fails, by name. One process runs them all, unless it crashes."""
    if fits([*command, *cases]):
        result = subprocess.run([*command, *cases], capture_output=True, text=True, check=False)
        if result.returncode in (0, 1) and result.stdout:
            return {Path(each["folder"]).name: each["reason"] for each in json.loads(result.stdout)["failures"]}
        if len(cases) == 1:
            return {cases[0].name: f"exit status {result.returncode}: {result.stderr.strip()}"}
    half = len(cases) // 2
    return find_failures(command, cases[:half]) | find_failures(command, cases[half:])


def read_exclusions(suite):
    lines = (line.partition("#")[0].strip() for line in (HERE / "exclusions.txt").read_text().splitlines())
    return [line.partition("/")[2] for line in lines if line.startswith(f"{suite}/")]


def check_results(suite, cases, frit, flags):
    failures = find_failures([*frit, "test", "--json", *flags], cases)
    excluded = set()
    for pattern in read_exclusions(suite):
        matches = {case.name for case in cases if fnmatch(case.name, pattern)}
        if not matches:
            yield f"{pattern}: excluded, but there is no such case"
        excluded |= matches
    yield from (f"{name}: {reason}" for name, reason in failures.items() if name not in excluded)
    passing = {name for name in excluded - failures.keys() if "bernoulli" not in name}  # Ten draws may match by chance.
    yield from (f"{name}: excluded, but it passes" for name in sorted(passing))
    print(f"{suite}: {len(cases) - len(failures)} of {len(cases)} pass; {len(excluded)} are excluded")


def check_attention(suite, cases, frit, flags):
    checked = 0
    for case in cases:
        blocks = json.loads((case / "data.json").read_text()).get("attention_blocks")
        # Longformer's sliding chunks are not a softmax between two products.
        if blocks is None or case.name.startswith("longformer"):
            continue
        checked += 1
        command = [*frit, "explain", "--json", *flags, case / "model.onnx"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            yield f"{case.name}: exit status {result.returncode}: {result.stderr.strip()}"
        elif (fused := json.loads(result.stdout)["operators"].get("Attention", 0)) != blocks:
            yield f"{case.name}: {fused} of {blocks} attention blocks are fused"
    if checked == 0:
        yield "no case says how many attention blocks it has"
    print(f"{suite}: counted the attention blocks of {checked} cases")


def save_optimized(case, copy, frit, flags):
    """Makes `copy` the same case with the model that `frit optimize` saves, and says what is wrong with that."""
    copy.mkdir()
    for entry in [*case.glob("test_data_set_*"), *case.glob("data.json")]:
        (copy / entry.name).symlink_to(entry)
    command = [*frit, "optimize", *flags, case / "model.onnx", "-o", copy / "model.onnx"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return f"exit status {result.returncode}: {result.stderr.strip()}"
    try:
        onnx.checker.check_model(copy / "model.onnx", full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def check_saved(suite, cases, frit, flags):
    # `frit optimize` refuses the decoding loops.
    exclusions = [*read_exclusions(suite), "*Search_*", "Sampling_*"]
    cases = [case for case in cases if not any(fnmatch(case.name, pattern) for pattern in exclusions)]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [Path(scratch, case.name) for case in cases]
        failures = {
            copy.name: save_optimized(case, copy, frit, flags) for case, copy in zip(cases, copies, strict=True)
        }
        failures = find_failures([*frit, "test", "--json"], copies) | {
            name: why for name, why in failures.items() if why
        }
    yield from (f"{name}: {reason}" for name, reason in failures.items())
    print(f"{suite}: {len(cases) - len(failures)} of {len(cases)} pass the checker and their test once saved")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to frit.")
    parser.add_argument("frit", help="the frit command")
    parser.add_argument("suites", nargs="+", choices=[*ONNX_SUITES, *OWN_SUITES])
    parser.add_argument("--emulator", type=shlex.split, default=[], help="the command line that runs it")
    parser.add_argument("--attention", action="store_true", help="check instead that every attention block is fused")
    parser.add_argument("--saved", action="store_true", help="check instead the models that `frit optimize` saves")
    parser.add_argument("--variant", choices=VARIANTS, help="rewrite each model first; see variants.py")
    arguments, flags = parser.parse_known_args()

    check = check_attention if arguments.attention else check_saved if arguments.saved else check_results
    frit = [*arguments.emulator, arguments.frit]
    problems = []
    with tempfile.TemporaryDirectory() as scratch:
        for suite in arguments.suites:
            cases = find_cases(suite, Path(scratch))
            if arguments.variant:
                cases = [rewrite(case, arguments.variant, Path(scratch, arguments.variant, suite)) for case in cases]
            found = check(suite, cases, frit, flags) if cases else ["there are no cases"]
            problems += [f"FAIL {suite}/{problem}" for problem in found]
    print(*problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
