"""Runs chat and serve, and hands any other command over to the frit command that the package holds."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from . import _commands, _plugins
from ._cuda_libraries import pip_folders


def main() -> None:
    words, program = sys.argv[1:], Path(__file__).parent / "bin/frit"
    if words and words[0] in _commands.SUMMARIES:
        sys.exit(_commands.main(words[0], words[1:]))
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if words in (["-h"], ["--help"]):
        status = subprocess.run(["frit", *words], executable=program, check=False).returncode
        print(
            "From the Python package:", *(f"  {name:<28}{text}" for name, text in _commands.SUMMARIES.items()), sep="\n"
        )
        sys.exit(status)
    # The command cannot find NVIDIA's libraries, or plugins, among Python's packages by itself.
    for variable, folders in ("LD_LIBRARY_PATH", pip_folders()), ("FRIT_PLUGIN_PATH", _plugins.pip_folders()):
        if folders:
            os.environ[variable] = os.pathsep.join(str(each) for each in [os.environ.get(variable), *folders] if each)
    os.execv(program, ["frit", *words])


if __name__ == "__main__":
    main()
