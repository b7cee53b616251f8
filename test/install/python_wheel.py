"""Packs a build as a wheel, and uses that in a new virtual environment.

The arguments are the build folder and its C++ compiler.
"""

import subprocess
import sys
import tempfile
import unittest
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx.parser
from runtime_versions import too_new

BUILD, COMPILER = Path(sys.argv.pop(1)), sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]
MODEL = 'g (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "f.*">(x) }'
PROGRAM = """
import frit
print(frit.InferenceSession("model.onnx").run(None, {"x": ["frit"]})[0])
print(open("/proc/self/maps").read())
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--no-index"], check=True)


class Wheel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        pip("wheel", ROOT, "--no-build-isolation", f"-Cbuild-dir={BUILD}", "--wheel-dir", cls.folder)
        venv.create(cls.folder / "venv", symlinks=True)
        pip("--python", cls.folder / "venv", "install", *cls.folder.glob("*.whl"))
        [cls.package] = cls.folder.glob("venv/lib/*/site-packages/frit")
        # Links stand in for a download of the dependencies.
        for module in (np, ml_dtypes):
            source = Path(module.__file__).parent
            for folder in source.parent.glob(f"{source.name}*"):
                (cls.package.parent / folder.name).symlink_to(folder)
        onnx.save(
            onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + MODEL), cls.folder / "model.onnx"
        )

    def output_of(self, *command):
        return subprocess.check_output(command, cwd=self.folder, env={"PATH": "/usr/bin:/bin"}, text=True)

    def test_the_package_runs_a_model_with_its_own_libraries(self):
        result, *maps = self.output_of("venv/bin/python", "-c", PROGRAM).splitlines()
        self.assertEqual(result, "[ True]")
        libraries = {line.split()[-1] for line in maps if any(name in line for name in ("libfrit", "absl", "frit_re2"))}
        self.assertEqual({Path(path).parent for path in libraries}, {self.package / "lib", self.package / "lib/frit"})

    def test_nothing_is_needed_from_the_builds_environment(self):
        for binary in [*self.package.glob("_core*.so"), self.package / "bin/frit"]:
            found = [line.split("=> ")[1] for line in self.output_of("ldd", binary).splitlines() if "=>" in line]
            self.assertTrue(found)
            self.assertEqual([path for path in found if not path.startswith((str(self.package), "/lib", "/usr/"))], [])

    def test_nothing_needs_a_newer_runtime_than_is_promised(self):
        found, binaries = too_new(self.package)
        self.assertEqual(found, [])
        self.assertLessEqual({"_core.abi3.so", "libfrit.so.0", "libfrit_regex.so", "frit"}, set(binaries))

    def test_a_model_runs_after_another_library_has_brought_an_old_runtime(self):
        """As NumPy does with the system's. The compiler's own is the oldest that Frit may meet."""
        sysroot = subprocess.check_output([COMPILER, "-print-sysroot"], text=True).strip()
        runtime = Path(sysroot, "../lib/libstdc++.so.6").resolve()
        if not runtime.exists():
            self.skipTest("needs a compiler with a sysroot, as that of ./dev")
        program = f"import ctypes; ctypes.CDLL({str(runtime)!r})" + PROGRAM
        in_the_build = f"import sys; sys.path.insert(0, {str(BUILD / 'python')!r})\n"
        for start in ("", in_the_build):
            result, *maps = self.output_of("venv/bin/python", "-Bc", start + program).splitlines()
            self.assertEqual(result, "[ True]")
            self.assertEqual({line.split()[-1] for line in maps if "libstdc++" in line}, {str(runtime)})

    def test_the_command(self):
        self.assertRegex(self.output_of("venv/bin/frit", "run", "model.onnx"), r"y +bool\[1\] +1")

    def test_the_types_come_along(self):
        self.assertTrue((self.package / "py.typed").exists() and (self.package / "_core.pyi").exists())


unittest.main()
