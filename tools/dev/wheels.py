"""Packs a build as the wheels frit and frit-onnxruntime, and checks that PyPI would accept them."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nanobind  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[2]
# GCC 11's libstdc++ is what sets this; glibc 2.28 would do.
PLATFORM = f"manylinux_2_34_{platform.machine()}"
MOST_BYTES = 100_000_000  # PyPI's limit.
NVIDIA = ["libcublasLt.so.*", "libcudnn.so.*", "libnvrtc.so.*"]
# The conda packages whose code is in the wheel frit.
BUNDLED = [
    "cli11",
    "dlpack",
    "eigen",
    "libabseil",
    "libhwy",
    "libprotobuf",
    "nanobind",
    "nlohmann_json",
    "re2",
    "xxhash",
]


def run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        sys.exit(f"wheels: this failed: {' '.join(map(str, command))}")


def python(module: str, *arguments: str | Path) -> None:
    run(sys.executable, "-m", module, *arguments)


def stage_frit(build: Path, scratch: Path, every_card: bool) -> Path:
    settings = [f"-Cbuild-dir={build}", *["-Ccmake.args=-UCMAKE_CUDA_ARCHITECTURES"] * every_card]
    python("pip", "wheel", ROOT, "--no-deps", "--no-index", "--no-build-isolation", *settings, "--wheel-dir", scratch)
    python("wheel", "unpack", *scratch.glob("frit-*.whl"), "--dest", scratch / "frit")
    [stage] = (scratch / "frit").iterdir()
    return stage


def add_licences(stage: Path) -> None:
    [information] = stage.glob("*.dist-info")
    for name in BUNDLED:
        records = Path(sys.prefix, "conda-meta").glob(f"{name}-[0-9]*.json")
        packages = [json.loads(record.read_text()).get("extracted_package_dir", "") for record in records]
        if packages and (licences := Path(packages[0], "info/licenses")).is_dir():
            shutil.copytree(licences, information / "licenses" / name)
        else:
            print(f"wheels: conda's cache lacks the licence of {name}; add it before publishing", file=sys.stderr)


def add_bindings(stage: Path, build: Path, pythons: list[Path]) -> None:
    """Python prefers a module that was built for its own version to one for the stable ABI, so one wheel serves all."""
    minors = set()
    for executable in pythons:
        minor = int(subprocess.check_output([executable, "-c", "import sys; print(sys.version_info.minor)"]))
        minors.add(minor)
        folder = build / f"python3.{minor}"
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_PREFIX": stage / "frit",
            "Python_EXECUTABLE": executable.absolute(),
            "nanobind_ROOT": nanobind.cmake_dir(),
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        run("cmake", "-GNinja", "-S", ROOT / "cmake/older_python", "-B", folder, *defines)
        run("cmake", "--build", folder, "--target", "install")
    oldest = 12
    while oldest - 1 in minors:
        oldest -= 1
    [description] = stage.glob("*.dist-info/WHEEL")
    description.write_text(re.sub(r"cp312(?=-abi3)", f"cp3{oldest}", description.read_text()))


def pack(stage: Path, tag: str, foreign: list[str], output: Path) -> None:
    """auditwheel gives the tag, or fails. It may not mend anything, as the install has bundled all that is needed."""
    with tempfile.TemporaryDirectory() as folder:
        python("wheel", "pack", stage, "--dest-dir", folder)
        options = ["--plat", tag, "--only-plat", "--patcher=none", *(f"--exclude={name}" for name in foreign)]
        python("auditwheel", "repair", *Path(folder).iterdir(), *options, "--wheel-dir", output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, with frit_dropin built")
    parser.add_argument("output", type=Path, help="the folder for the wheels, which replace those of earlier runs")
    parser.add_argument("--every-card", action="store_true", help="build the CUDA kernels for every architecture")
    parser.add_argument("--older", nargs="*", type=Path, default=[], help="the Pythons before 3.12 to serve as well")
    parser.add_argument("--cross", metavar="MACHINE", help="that of a cross build, which has its own libstdc++")
    arguments = parser.parse_args()
    tag = "auto" if arguments.cross else PLATFORM  # auditwheel takes no other machine's tag by name.
    if arguments.cross:
        os.environ["_PYTHON_HOST_PLATFORM"] = f"linux-{arguments.cross}"
    build, output = arguments.build.resolve(), arguments.output
    for wheel in output.glob("frit[-_]*.whl"):
        wheel.unlink()

    with tempfile.TemporaryDirectory() as scratch:
        stage = stage_frit(build, Path(scratch), arguments.every_card)
        add_licences(stage)
        add_bindings(stage, build, arguments.older)
        pack(stage, tag, NVIDIA, output)

        stage = Path(scratch, "dropin")
        run("cmake", "--install", build, "--component", "dropin_wheel", "--prefix", stage)
        pack(stage, tag, ["libfrit.so.0"], output)

    wheels = sorted(output.glob("frit[-_]*.whl"))
    python("twine", "check", "--strict", *wheels)
    for wheel in wheels:
        if (size := wheel.stat().st_size) > MOST_BYTES:
            sys.exit(f"wheels: {wheel} has {size / 1e6:.0f} MB, and PyPI takes {MOST_BYTES / 1e6:.0f}")
        print(f"{wheel}, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
