"""Runs the tests of the Python package that need PyTorch, a local Ray, Optimum or diffusers."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from common import ROOT
from exporting import optimum_packages

CHECKS = ["torch", "ray", "optimum", "examples"]


def passes(name: str) -> bool:
    environment = dict(os.environ)
    if name == "ray":
        requirements = Path(__file__).with_name("integration-requirements.txt")
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--requirement", requirements], check=True)
    if name == "optimum":
        environment["PYTHONPATH"] = f"{ROOT / 'build/dropin'}:{optimum_packages()}"
    command = [sys.executable, "-B", "-m", "unittest", f"{name}_test"]
    return subprocess.run(command, cwd=ROOT / "test/python", env=environment).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-integration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    chosen = parser.parse_args().only
    passed = [passes(name) for name in chosen]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
