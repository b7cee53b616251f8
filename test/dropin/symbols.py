"""Holds libonnxruntime's dynamic symbols against what its clients link. Arguments: the library, and a C compiler."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIBRARY = Path(sys.argv.pop(1))
COMPILER = sys.argv.pop(1)
CLIENT = """
#include <stdio.h>
const struct { void* get_api; const char* (*get_version)(void); }* OrtGetApiBase(void);
int main(void) { puts(OrtGetApiBase()->get_version()); }
"""


def link_client(folder, release):
    """Links a client against an empty library with the name and the version node of that release."""
    (folder / "release.c").write_text("void* OrtGetApiBase(void) { return 0; }")
    (folder / "release.map").write_text(f"VERS_{release} {{ global: OrtGetApiBase; }};")
    (folder / "client.c").write_text(CLIENT)
    linker = "-Wl,-soname=libonnxruntime.so.1,--version-script=release.map"
    subprocess.run([COMPILER, "-shared", "-fPIC", linker, "release.c", "-o", "release.so"], cwd=folder, check=True)
    subprocess.run(
        [COMPILER, "-Wl,--enable-new-dtags", "client.c", "release.so", "-o", "client"], cwd=folder, check=True
    )
    return folder / "client"


class Symbols(unittest.TestCase):
    def test_only_onnx_runtimes_functions_are_exported(self):
        listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
        names = {name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"}
        append = "OrtSessionOptionsAppendExecutionProvider_"
        self.assertEqual({name for name in names if not name.startswith(append)}, {"OrtGetApiBase"})
        self.assertLessEqual({append + "CPU", append + "CUDA"}, names)

    def test_a_client_of_any_release_loads_without_a_warning(self):
        environment = os.environ | {"LD_LIBRARY_PATH": str(LIBRARY.parent)}
        for release in "1.20.1", "1.32.0":
            with self.subTest(release), tempfile.TemporaryDirectory() as folder:
                client = link_client(Path(folder), release)
                self.assertIn(f"VERS_{release}", subprocess.check_output(["readelf", "-V", client], text=True))
                result = subprocess.run(client, env=environment, capture_output=True, text=True, check=True)
                self.assertEqual((result.stdout, result.stderr), ("1.32.0\n", ""))


unittest.main()
