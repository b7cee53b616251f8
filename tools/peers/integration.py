"""Runs the tests of the Python package that need PyTorch or a local Ray."""

import argparse
import subprocess
import sys
from pathlib import Path

from common import ROOT

CHECKS = ["torch", "ray"]


def passes(name: str) -> bool:
    command = [sys.executable, "-B", "-m", "unittest", f"{name}_test"]
    return subprocess.run(command, cwd=ROOT / "test/python").returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-integration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    chosen = parser.parse_args().only
    requirements = Path(__file__).with_name("integration-requirements.txt")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--requirement", requirements], check=True)
    passed = [passes(name) for name in chosen]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
