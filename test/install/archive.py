"""Unpacks the CPack archive somewhere new, and uses it with the system's compilers and no environment.

The arguments are the cmake program, the build folder, and that of ONNX Runtime's headers.
"""

import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from runtime_versions import too_new

CMAKE, BUILD, ORT_HEADERS = (Path(sys.argv.pop(1)) for _ in range(3))
ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/bin:/bin"
SKIPPED = 77


def run(*command, **variables):
    result = subprocess.run(command, env={"PATH": SYSTEM_PATH, **variables}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Archive(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run(CMAKE.with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", cls.folder)
        with tarfile.open(next(cls.folder.glob("frit-*.tar.gz"))) as archive:
            archive.extractall(cls.folder / "opt", filter="data")
        [cls.prefix] = (cls.folder / "opt").iterdir()
        cls.examples = cls.folder / "examples"
        run(CMAKE, "-S", ROOT / "examples", "-B", cls.examples, f"-DCMAKE_PREFIX_PATH={cls.prefix}")
        run(CMAKE, "--build", cls.examples)

    def model(self, graph):
        path = self.folder / "model.onnx"
        onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21, "example": 1]>' + graph), path)
        return path

    def check_run_program(self, program):
        np.save(self.folder / "x.npy", np.float32([1, -2]))
        model = self.model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
        run(program, model, self.folder / "x.npy", self.folder / "y.npy")
        assert_array_equal(np.load(self.folder / "y.npy"), [-1, 2])

    def test_libraries_come_from_the_archive_or_the_system(self):
        for binary in [self.prefix / "bin/frit", *self.prefix.glob("lib/**/libfrit*.so")]:
            found = [line.split("=> ")[1] for line in run("ldd", binary).splitlines() if "=>" in line]
            self.assertTrue(found)
            strays = [path for path in found if not path.startswith((str(self.prefix), "/lib", "/usr/"))]
            self.assertEqual([path for path in strays if "/libcu" not in path], [])

    def test_nothing_needs_a_newer_runtime_than_is_promised(self):
        found, binaries = too_new(self.prefix)
        self.assertEqual(found, [])
        self.assertIn("libfrit_regex.so", binaries)

    def test_the_command_finds_its_modules(self):
        model = self.model('g (string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "f.*">(x) }')
        self.assertRegex(run(self.prefix / "bin/frit", "run", model), r"y +bool\[1\] +1")

    def test_the_dropin_names_no_folder_of_the_build(self):
        home = self.prefix / "lib/frit-onnxruntime"
        if not home.exists():
            self.skipTest("the drop-in is not built")
        self.assertIn("[/opt/frit/lib/frit-onnxruntime]", run("readelf", "--dynamic", home / "libonnxruntime.so"))

    def test_plain_c(self):
        self.check_run_program(self.examples / "run")

    @unittest.skipUnless(shutil.which("pkg-config", path=SYSTEM_PATH), "needs pkg-config")
    def test_pkg_config(self):
        flags = run("pkg-config", "--cflags", "--libs", "frit", PKG_CONFIG_PATH=str(self.prefix / "lib/pkgconfig"))
        program = self.folder / "run"
        run("cc", ROOT / "examples/run.c", "-o", program, *shlex.split(flags), f"-Wl,-rpath,{self.prefix}/lib")
        self.check_run_program(program)

    def test_embedding(self):
        with tarfile.open(ROOT / "test/cases/cases.tar.xz") as archive:
            archive.extract("zoo/bert_sdpa_dyn18/model.onnx", self.folder, filter="data")
        model, ids = self.folder / "zoo/bert_sdpa_dyn18/model.onnx", np.array([[2, 17, 9, 3]])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        expected = ReferenceEvaluator(str(model)).run(None, feeds)[0][0].mean(0)
        assert_allclose(np.float32(run(self.examples / "embed", model, *map(str, ids[0])).split()), expected, atol=1e-4)

    def test_custom_operator(self):
        model = self.model("g (float[3] x) => (float[3] y) { y = example.Scale<factor = 2.5>(x) }")
        self.assertEqual(run(self.examples / "custom_operator", model).split(), ["2.5", "5", "7.5"])

    @unittest.skipUnless(ORT_HEADERS.is_dir(), "needs ONNX Runtime's headers")
    def test_provider(self):
        build = self.folder / "provider"
        run(CMAKE, "-S", ROOT / "examples/provider", "-B", build, f"-DORT_INCLUDE_DIR={ORT_HEADERS}")
        run(CMAKE, "--build", build)
        run(CMAKE, "--install", build, "--prefix", self.prefix)
        self.addCleanup(shutil.rmtree, self.prefix / "lib/frit-plugins")
        model = self.model("g (float[4] x) => (float[4] y) { a = Add(x, x) y = Tanh(a) }")
        self.assertIn("agrees", run(self.prefix / "bin/frit", "compare", model, "--provider", "example", "--strict"))

    def test_device_binding(self):
        # The mock provider, which is not installed, stands in for a GPU.
        module = Path(shutil.copy(BUILD / "lib/libfrit_mock.so", self.prefix / "lib"))
        self.addCleanup(module.unlink)
        model = self.model("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
        self.assertEqual(run(self.examples / "device_binding", model, "mock", "1", "-2").split(), ["1024", "-2048"])


if not all(shutil.which(tool, path=SYSTEM_PATH) for tool in ("cc", "c++", "make", "objdump")):
    print("skipped: the system has no C and C++ toolchain of its own")
    sys.exit(SKIPPED)
unittest.main()
