"""What pip and uv do to frit-onnxruntime and a real ONNX Runtime in one environment. python_wheel.py runs these.

All wheels but frit-onnxruntime's are stand-ins, and nothing is downloaded.
"""

import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

# As clients look, and with no import, which would need the real frit.
LOOK = """
import importlib.metadata, importlib.util
print(importlib.util.find_spec("onnxruntime").origin, importlib.metadata.version("onnxruntime"))
"""
REAL_FILES = ["onnxruntime/__init__.py", "onnxruntime/capi/__init__.py", "onnxruntime/capi/libonnxruntime.so.1"]


def stand_in(folder, name, version, files=(), requires=()):
    information = f"{name}-{version}.dist-info"
    contents = dict.fromkeys(files, f"# {version}") | {
        f"{information}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {other}\n" for other in requires),
        f"{information}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{information}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{information}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)


class Installers:
    """A mixin for a TestCase whose `dropin_wheel` is the wheel's path."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.index = self.folder / "index"
        self.index.mkdir()
        shutil.copy(self.dropin_wheel, self.index)
        stand_in(self.index, "frit", self.dropin_wheel.name.split("-")[1])
        stand_in(self.index, "client", "1", requires=["onnxruntime>=1.17"])
        stand_in(self.index, "onnxruntime", "1.20.0", REAL_FILES)
        venv.create(self.folder / ".venv", symlinks=True)
        [self.site] = self.folder.glob(".venv/lib/*/site-packages")

    def run_in_project(self, *command, **variables):
        # Without the machine's own settings, which may name an index.
        variables |= {"HOME": self.folder, "PIP_CONFIG_FILE": "/dev/null", "UV_OFFLINE": "1", "PATH": "/usr/bin:/bin"}
        # uv would otherwise install into the Python that runs it.
        variables["UV_PYTHON"] = self.folder / ".venv/bin/python"
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def python(self, *arguments, **variables):
        return self.run_in_project(".venv/bin/python", *arguments, **variables)

    def tool(self, *arguments):
        offline = [] if "uninstall" in arguments else ["--no-index", "--find-links", self.index]
        self.run_in_project(sys.executable, "-m", *arguments, *offline)

    def assert_frit_is_in_effect(self, beside):
        result = self.python("-c", LOOK)
        version = Distribution.at(self.site / "frit_onnxruntime/onnxruntime.dist-info").version
        self.assertEqual(result.stdout.split(), [f"{self.site}/frit_onnxruntime/onnxruntime/__init__.py", version])
        if beside:
            self.assertIn(f"onnxruntime is Frit here, not the one in {self.site}/onnxruntime.", result.stderr)
            self.assert_the_real_one_is_whole(beside, FRIT_ONNXRUNTIME="0")
        else:
            self.assertEqual(result.stderr, "")

    def assert_the_real_one_is_whole(self, version, **variables):
        result = self.python("-c", LOOK, **variables)
        self.assertEqual((result.stdout, result.stderr), (f"{self.site}/onnxruntime/__init__.py {version}\n", ""))
        self.assertEqual({(self.site / name).read_text() for name in REAL_FILES}, {f"# {version}"})

    def check_any_order(self, *pip):
        self.tool(*pip, "install", "frit-onnxruntime")
        self.assert_frit_is_in_effect(beside=None)
        self.tool(*pip, "install", "client")
        self.assert_frit_is_in_effect(beside="1.20.0")
        stand_in(self.index, "onnxruntime", "1.99.0", REAL_FILES)
        self.tool(*pip, "install", "--upgrade", "client", "onnxruntime")
        self.assert_frit_is_in_effect(beside="1.99.0")
        self.tool(*pip, "uninstall", *["--yes"] * ("uv" not in pip), "frit-onnxruntime")
        self.assert_the_real_one_is_whole("1.99.0")
        self.assertEqual(list(self.site.glob("frit_onnxruntime*")), [])
        self.tool(*pip, "install", "frit-onnxruntime")
        self.assert_frit_is_in_effect(beside="1.99.0")
        self.tool(*pip, "uninstall", *["--yes"] * ("uv" not in pip), "onnxruntime")
        self.assert_frit_is_in_effect(beside=None)

    def test_pip(self):
        self.check_any_order("pip", "--python", ".venv")

    def test_uv_pip(self):
        self.check_any_order("uv", "pip")

    def test_a_project_of_uv(self):
        project = self.folder / "pyproject.toml"
        project.write_text('[project]\nname = "app"\nversion = "1"\ndependencies = ["client"]\n')
        self.tool("uv", "add", "frit-onnxruntime")
        self.assert_frit_is_in_effect(beside="1.20.0")
        self.assertEqual(self.python("-c", LOOK, FRIT_ONNXRUNTIME="1").stderr, "")
        self.assertRegex(self.python("-m", "frit_onnxruntime").stdout, "is Frit .*\n.*switches to the real one")
        self.assertIn("is ONNX Runtime", self.python("-m", "frit_onnxruntime", FRIT_ONNXRUNTIME="0").stdout)
        stand_in(self.index, "onnxruntime", "1.99.0", REAL_FILES)
        self.tool("uv", "sync", "--upgrade")
        self.assert_frit_is_in_effect(beside="1.99.0")
        project.write_text(project.read_text() + '[tool.uv]\nexclude-dependencies = ["onnxruntime"]\n')
        self.tool("uv", "sync")
        self.assert_frit_is_in_effect(beside=None)
