"""Checks formatting, layering, types, clang-tidy's rules, and that the sources compile for Arm64."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from arm_check import check_arm
from layers import violations
from tidy import tidy

ROOT = Path(__file__).resolve().parents[2]
# What the wheels hold must run on 3.10, where NumPy's stubs lose some of their types. The tools need not.
OLDEST_PYTHON = ["--python-version=3.10", "--no-warn-return-any", "python/frit", "dropin"]


def git_files(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments, "-z"], cwd=ROOT, text=True).split("\0")[:-1]


def choose_files(arguments: argparse.Namespace) -> list[str]:
    if arguments.files:
        return [os.path.relpath(file.resolve(), ROOT) for file in arguments.files]
    tracked = git_files("diff", "--name-only", "HEAD") if arguments.changed else git_files("ls-files")
    return [
        file for file in tracked + git_files("ls-files", "--others", "--exclude-standard") if (ROOT / file).exists()
    ]


def succeeds(*command: str) -> bool:
    return subprocess.run(command).returncode == 0


def check_layers(files: list[str]) -> bool:
    messages = [message for file in files for message in violations(file, Path(file).read_text())]
    print("".join(message + "\n" for message in messages), end="", flush=True)
    return not messages


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="clang-tidy sees a header through its users"
    )
    parser.add_argument("--changed", action="store_true", help="only the files that differ from HEAD")
    arguments = parser.parse_args()
    if missing := [str(file) for file in arguments.files if not file.is_file()]:
        parser.error(f"no such file: {' '.join(missing)}")
    files = choose_files(arguments)
    os.chdir(ROOT)

    cpp = (".c", ".cc", ".cu", ".h", ".hpp")
    checks: list[tuple[str, tuple[str, ...], Callable[[list[str]], bool]]] = [
        ("clang-format", cpp, lambda chosen: succeeds("clang-format", "--dry-run", "-Werror", *chosen)),
        ("layers", cpp, check_layers),
        ("ruff format", (".py",), lambda chosen: succeeds("ruff", "format", "--quiet", "--diff", *chosen)),
        ("ruff", (".py",), lambda chosen: succeeds("ruff", "check", "--quiet", *chosen)),
        ("mypy", (".py",), lambda _: succeeds("mypy", "--no-error-summary")),
        ("mypy for Python 3.10", (".py",), lambda _: succeeds("mypy", "--no-error-summary", *OLDEST_PYTHON)),
        ("clang-tidy", (".c", ".cc"), lambda chosen: tidy(chosen, ROOT / "build")),
        ("Arm64", (".cc",), lambda chosen: check_arm(chosen, ROOT / "build")),
    ]
    failed = []
    for name, suffixes, check in checks:
        if chosen := [file for file in files if file.endswith(suffixes)]:
            print(f"{name}: {len(chosen)} files", flush=True)
            if not check(chosen):
                failed.append(name)
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
