"""Packs an Arm64 build as wheels, and runs the package's tests on them with a Python for Arm64 under QEMU."""

import argparse
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
# Without those that need the mock device, which no wheel holds.
TESTS = ["session_test", "generator_test", "dropin_test", "dlpack_test.OnTheHost", "dlpack_test.ReadOnly"]
TESTS += [f"values_test.{name}" for name in ("Arrays", "OrtValues", "Binding", "Limits")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("python", type=Path, help="the prefix of that Python")
    parser.add_argument("emulator", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    dist = arguments.build / "dist"
    packing = [sys.executable, "-B", ROOT / "tools/dev/wheels.py", arguments.build, dist, "--cross=aarch64"]
    subprocess.run(packing, check=True)
    with TemporaryDirectory() as site:
        for wheel in dist.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
        variables = os.environ | {"PYTHONPATH": f"{site}:{site}/frit_onnxruntime:{arguments.python}/packages"}
        # For the Pythons that tests start.
        qemu, _, sysroot, *_ = arguments.emulator
        variables |= {"QEMU_EXECVE": shutil.which(qemu), "QEMU_LD_PREFIX": sysroot}
        command = [*arguments.emulator, arguments.python / "bin/python", "-B", "-m", "unittest", *TESTS]
        return subprocess.run(command, cwd=ROOT / "test/python", env=variables).returncode


if __name__ == "__main__":
    sys.exit(main())
