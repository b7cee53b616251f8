"""Packs what tools/dev/check_gpu needs, for a machine that has a GPU, NVIDIA's libraries and Python 3.12 or newer."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from gpu_steps import ROOT

MOST_MIB = 54  # With the sources, that stays within 64.
SOURCES = ["tools/dev/check_gpu*", "tools/dev/gpu_*.py", "tools/peers/*.py", "test/python/*.py"]
BINARIES = [
    "bin/frit",
    "bin/frit_cuda_tests",
    "lib/libfrit_cuda.so",
    "lib/libfrit_cuda_device.so",
    "lib/libfrit_regex.so",
    "python/frit/_core.abi3.so",
]
# The C library and NVIDIA's are the other machine's own.
NOT_PACKED = re.compile(r"lib(c|m|dl|rt|pthread|util)\.so|lib(cuda|cublas|cudnn|nv)")


def tool(build: Path, variable: str) -> str:
    [path] = re.findall(rf"(?m)^{variable}:\w+=(.*)", (build / "CMakeCache.txt").read_text())
    return str(path)


def libraries_of(binaries: list[Path]) -> dict[str, Path]:
    listed = subprocess.check_output(["ldd", *binaries], text=True)
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (\S+)", listed) if not NOT_PACKED.match(name)}


def copy_binaries(build: Path, target: Path) -> None:
    """Without debugging information, and each finding its libraries from its own place."""
    own = {name: build / name for name in BINARIES}
    if missing := [str(path) for path in own.values() if not path.exists()]:
        sys.exit(f"check_gpu: the build lacks {', '.join(missing)}; docs/cuda.md says what it needs")
    libraries = {f"lib/{name}": path for name, path in libraries_of(list(own.values())).items()}
    script = ""
    for name, source in (own | libraries).items():
        copy = target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([tool(build, "CMAKE_STRIP"), "--strip-debug", source, "-o", copy], check=True)
        if source.is_relative_to(build):
            rpath = Path("$ORIGIN", os.path.relpath("lib", Path(name).parent))
            script += f"file(RPATH_SET FILE [[{copy}]] NEW_RPATH [[{rpath}]])\n"
    with tempfile.NamedTemporaryFile("w", suffix=".cmake") as file:
        print(script, file=file, flush=True)
        subprocess.run([tool(build, "CMAKE_COMMAND"), "-P", file.name], check=True, stdout=subprocess.DEVNULL)


def pack(build: Path, path: Path) -> None:
    build = build.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        ignored = shutil.ignore_patterns("bin", "__pycache__", "*.so")
        shutil.copytree(build / "python/frit", Path(stage, "python/frit"), ignore=ignored)
        copy_binaries(build, Path(stage))
        with tarfile.open(path, "w:gz", compresslevel=3, dereference=True) as archive:
            archive.add(stage, "frit-gpu/build")
            archive.add(build / "cases", "frit-gpu/build/cases")
            for source in (each for pattern in SOURCES for each in sorted(ROOT.glob(pattern))):
                archive.add(source, f"frit-gpu/{source.relative_to(ROOT)}")
    size = path.stat().st_size / (1 << 20)
    if size > MOST_MIB:
        sys.exit(f"check_gpu: {path} has {size:.0f} MiB, over {MOST_MIB}; build for the one card that it is to run on")
    print(f"{path}, {size:.0f} MiB. On the other machine:\n  tar xf {path.name} && frit-gpu/tools/dev/check_gpu")
