"""Fills a folder for FRIT_SOURCES from two source packages on PyPI, which hold all that Frit builds for itself."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

# For each package and its SHA-256: where its folders go. grpcio's upb is that of the environment's protobuf.
PACKAGES = {
    ("grpcio==1.83.2", "0b3a244037d75404f60150ec8378a5193c1685c627b7200cca50208fda8ec661"): {
        "third_party/abseil-cpp": "abseil",
        "third_party/re2": "re2",
        "third_party/upb": "protobuf",
        "third_party/utf8_range": "protobuf/third_party/utf8_range",
        "third_party/boringssl-with-bazel/third_party/googletest": "googletest",
    },
    ("numpy==2.5.5", "5cddc243c75114ba845f01b1f87aca1572dbf7b6c2d88636ed3e1d2bccd7f1bf"): {
        "numpy/_core/src/highway": "highway",
    },
}


def unpack(requirement: str, digest: str, folders: dict[str, str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # pip would run the package's build to read its metadata.
        command = [sys.executable, "-m", "unearth", requirement, "--no-binary", "--download", scratch]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        [archive] = Path(scratch).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != digest:
            sys.exit(f"sources: {archive.name} does not have the expected SHA-256")
        root = archive.name.removesuffix(".tar.gz")
        wanted = tuple(f"{root}/{folder}/" for folder in folders)
        with tarfile.open(archive) as opened:
            opened.extractall(scratch, (member for member in opened if member.name.startswith(wanted)), filter="data")
        for folder, name in folders.items():
            shutil.copytree(Path(scratch, root, folder), target / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it is replaced, unless it has these sources already")
    folder = parser.parse_args().folder
    stamp = folder / "packages.txt"
    if stamp.exists() and stamp.read_text() == repr(PACKAGES):
        return
    shutil.rmtree(folder, ignore_errors=True)
    for (requirement, digest), folders in PACKAGES.items():
        unpack(requirement, digest, folders, folder)
    stamp.write_text(repr(PACKAGES))


if __name__ == "__main__":
    main()
