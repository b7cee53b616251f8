"""Hands over to the frit command that the package holds."""

import os
import signal
import sys
from pathlib import Path

from ._cuda_libraries import pip_folders


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # The command cannot find NVIDIA's libraries among Python's packages by itself.
    if folders := pip_folders():
        given = os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(str(folder) for folder in [given, *folders] if folder)
    os.execv(Path(__file__).parent / "bin/frit", ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
