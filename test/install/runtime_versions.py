"""What Frit's binaries may ask of the C and C++ runtimes.

A process has one libstdc++, and whoever comes first chooses it: after `import numpy` it is the system's, whatever Frit
ships. So nothing that Frit loads may need a newer one than docs/install.md promises.
"""

import re
import subprocess
from pathlib import Path

# glibc 2.28, and the libstdc++ and libgcc_s of GCC 11.
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}


def compilers_runtime(compiler):
    """The libstdc++ in the compiler's sysroot, if it has one. It is the oldest at hand."""
    sysroot = subprocess.check_output([compiler, "-print-sysroot"], text=True).strip()
    runtime = Path(sysroot, "../lib/libstdc++.so.6").resolve()
    return runtime if sysroot and runtime.exists() else None


def too_new(folder):
    """Each version beyond those that a binary under `folder` needs, and the names of all the binaries."""
    found, binaries = [], []
    for path in Path(folder).rglob("*"):
        # The bundled runtime is loaded whole or not at all.
        if not path.is_file() or path.name.startswith(("libstdc++", "libgcc_s")):
            continue
        with path.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                continue
        binaries.append(path.name)
        needs = subprocess.check_output(["readelf", "--version-info", path], text=True).partition("Version needs")[2]
        for family, number in re.findall(r"Name: ([A-Z]+)_([\d.]+) ", needs):
            if family in NEWEST and tuple(map(int, number.split("."))) > NEWEST[family]:
                found.append(f"{path.name} needs {family}_{number}")
    return found, binaries
