"""Runs clang-tidy, with one set of flags for every file, and precompiled headers of its own.

The build's own commands will not do: they name GCC's precompiled headers, which clang cannot read.
"""

import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

# Parsing these would be most of each file's time. But clang-tidy walks all of a precompiled header for every file, so
# it holds only what nearly all of them include.
COMMON = """
    algorithm array cmath functional map memory numeric optional set string variant vector
    absl/container/inlined_vector.h absl/functional/function_ref.h absl/status/statusor.h absl/strings/str_cat.h
    absl/strings/str_join.h
"""
PRECOMPILED = {"source": COMMON, "tests": COMMON + "gmock/gmock.h"}
NEEDS_CUDA_TOOLKIT = "providers/cuda/gpu/"
NEEDS_EMSCRIPTEN = "src/base/system/web.cc"
NEEDS_WINDOWS = re.compile(r"/windows(/|\.cc$)")


def ask_gcc(question: str) -> str:
    return subprocess.check_output([os.environ["CXX"], question], text=True).strip()


def build_flags(build: Path) -> list[str]:
    """Every macro and include folder that any C++ file of the build has."""
    flags = {"-DHWY_COMPILE_ONLY_STATIC": None}  # Each further instruction set would parse the same kernels again.
    entries = json.loads((build / "compile_commands.json").read_text())
    for command in (entry["command"] for entry in entries if entry["file"].endswith(".cc")):
        for word, following in pairwise(shlex.split(command)):
            if word.startswith(("-I", "-D")):
                flags[word] = None
            elif word == "-isystem":
                flags[word + following] = None
    return list(flags)


def precompile(kind: str, flags: list[str], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    header, result = folder / f"{kind}.h", folder / f"{kind}.pch"
    text = f"// {flags}\n" + "".join(f"#include <{name}>\n" for name in PRECOMPILED[kind].split())
    if not result.exists() or header.read_text() != text:
        result.unlink(missing_ok=True)
        header.write_text(text)
        command = ["clang++-22", *flags, "-fpch-instantiate-templates", "-xc++-header", str(header), "-o", str(result)]
        subprocess.run(command, check=True)
    return result


def tidy(files: list[str], build: Path) -> bool:
    entries = json.loads((build / "compile_commands.json").read_text())
    if not any(NEEDS_CUDA_TOOLKIT in entry["file"] for entry in entries):
        if skipped := [file for file in files if file.startswith(NEEDS_CUDA_TOOLKIT)]:
            print(f"skipped, as the build has no CUDA toolkit: {' '.join(skipped)}")
        files = [file for file in files if file not in skipped]
    if NEEDS_EMSCRIPTEN in files:
        print(f"skipped, as it needs Emscripten's headers: {NEEDS_EMSCRIPTEN}")
        files = [file for file in files if file != NEEDS_EMSCRIPTEN]
    if skipped := [file for file in files if NEEDS_WINDOWS.search(file)]:
        print(f"left to ./dev test-windows: {' '.join(skipped)}")
        files = [file for file in files if file not in skipped]
    common = [
        f"--target={ask_gcc('-dumpmachine')}",
        f"--sysroot={ask_gcc('-print-sysroot')}",
        f"--gcc-install-dir={Path(ask_gcc('-print-libgcc-file-name')).parent}",
        *build_flags(build),
    ]
    cpp = [*common, "-std=c++20"]
    headers = {kind: precompile(kind, cpp, build / "tidy") for kind in PRECOMPILED}

    def check(file: str) -> bool:
        header = headers["tests" if file.startswith("test/") else "source"]
        flags = common if file.endswith(".c") else [*cpp, "-include-pch", str(header), "-xc++"]
        command = ["clang-tidy", "--quiet", file, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check, files)))
