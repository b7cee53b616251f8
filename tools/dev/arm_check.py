"""Checks with the environment's clang that the sources compile for Arm64. `./dev test-arm64` builds and runs them."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import build_flags, precompile

TRIPLE = "aarch64-conda-linux-gnu"
# The other files are the same for every 64-bit processor.
BY_PROCESSOR = re.compile(r"hwy/|-inl\.h|__aarch64__|__x86_64__")
# What only Arm compiles. clang-tidy has not seen it, and only the assembler reads its instructions.
ARM_ALONE = re.compile(r"/arm\.cc|/neon/")


def check_arm(files: list[str], build: Path) -> bool:
    [gcc] = Path(sys.prefix, "lib/gcc", TRIPLE).iterdir()
    flags = [f"--target={TRIPLE}", f"--sysroot={sys.prefix}/{TRIPLE}/sysroot", "-std=c++20", "-O1", "-nostdinc++"]
    flags += [f"-isystem{gcc}/include/c++", f"-isystem{gcc}/include/c++/{TRIPLE}", *build_flags(build)]
    flags += ["-include-pch", str(precompile("source", flags, build / "tidy-arm64"))]

    def check(file: str) -> bool:
        commands = [["clang++-22", *flags, "-fsyntax-only", file]]
        if ARM_ALONE.search(file):
            commands = [
                ["clang++-22", *flags, "-c", file, "-o", os.devnull],
                ["clang-tidy", "--quiet", file, "--", *flags],
            ]
        results = [subprocess.run(command, capture_output=True, text=True) for command in commands]
        print(
            "".join(result.stdout or result.stderr for result in results if result.returncode != 0), end="", flush=True
        )
        return all(result.returncode == 0 for result in results)

    chosen = [file for file in files if file.startswith(("src/", "providers/cpu/"))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, [file for file in chosen if BY_PROCESSOR.search(Path(file).read_text())])))
