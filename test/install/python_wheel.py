"""Packs a build as wheels, and uses those in new virtual environments.

The arguments are the build folder and its C++ compiler.
"""

import platform
import subprocess
import sys
import tempfile
import unittest
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx.parser
from installers import Installers
from runtime_versions import compilers_runtime, too_new

BUILD, COMPILER = Path(sys.argv.pop(1)), sys.argv.pop(1)
ROOT = Path(__file__).resolve().parents[2]
MODEL = 'g (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "f.*">(x) }'
PROGRAM = """
import frit
print(frit.InferenceSession("model.onnx").run(None, {"x": ["frit"]})[0])
print(open("/proc/self/maps").read())
"""
# As onnxruntime-genai finds the library, and then a program the package.
DROPIN_PROGRAM = """
import ctypes, glob, importlib.metadata, importlib.util
[package] = importlib.util.find_spec("onnxruntime").submodule_search_locations
library = min(glob.glob(package + "/capi/libonnxruntime.so*"))
base = ctypes.CDLL(library).OrtGetApiBase
base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32))
assert base()[0](17)
import onnxruntime
assert "Frit" in onnxruntime.get_build_info()
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
print(onnxruntime.InferenceSession("model.onnx").run(None, {"x": ["frit"]})[0])
print(open("/proc/self/maps").read())
"""
DIST = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))


def setUpModule():
    """The script holds the wheels against auditwheel, twine and PyPI's limit on size."""
    subprocess.run([sys.executable, "-B", ROOT / "tools/dev/wheels.py", BUILD, DIST], check=True)


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--no-index"], check=True)


class Wheel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        venv.create(cls.folder / "venv", symlinks=True)
        pip("--python", cls.folder / "venv", "install", *DIST.glob("*.whl"))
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

    def test_the_tags(self):
        tags = sorted(wheel.stem.split("-", 2)[2].removesuffix(platform.machine()) for wheel in DIST.iterdir())
        self.assertEqual(tags, ["cp312-abi3-manylinux_2_34_", "py3-none-manylinux_2_34_"])

    def test_the_systems_libraries_and_nvidias_stay_out(self):
        foreign = ("libstdc++", "libgcc", "libcu", "libnv", "libonnxruntime")
        self.assertEqual([path for path in self.package.rglob("*") if path.name.startswith(foreign)], [])

    def test_the_dropin_and_its_library_run_on_the_same_libfrit(self):
        result, *maps = self.output_of("venv/bin/python", "-c", DROPIN_PROGRAM).splitlines()
        self.assertEqual(result, "[ True]")
        self.assertEqual(
            {line.split()[-1] for line in maps if "libfrit.so" in line}, {f"{self.package}/lib/libfrit.so.0"}
        )
        library = self.output_of("venv/bin/python", "-m", "frit_onnxruntime", "--library").strip()
        self.assertIn(library, {line.split()[-1] for line in maps if line})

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
        """As NumPy does with the system's."""
        if not (runtime := compilers_runtime(COMPILER)):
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


class BesideTheRealOne(Installers, unittest.TestCase):
    @property
    def dropin_wheel(self):
        return next(DIST.glob("frit_onnxruntime-*.whl"))


unittest.main()
