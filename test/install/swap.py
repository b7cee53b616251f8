"""Installs a build, and puts its libonnxruntime in the place of a program's own, in each way that people do.

The arguments are the cmake program, the build folder, its C++ compiler and the folder of ONNX Runtime's header.
"""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import onnx.parser
from runtime_versions import compilers_runtime

CMAKE, BUILD, COMPILER, HEADERS = (sys.argv.pop(1) for _ in range(4))
CLIENT = Path(__file__).with_name("client.c")
# The soname and the symbol version that a program has, if it was linked against a recent or an old release.
RELEASES = {"libonnxruntime.so.1": "1.23.2", "libonnxruntime.so": "1.17.1", "libonnxruntime.so.1.17.1": "1.17.1"}


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


class Swap(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.folder / ("a long prefix " * 10).strip()
        cls.home = cls.prefix / "lib/frit-onnxruntime"
        run(CMAKE, "--install", BUILD, "--prefix", cls.prefix)
        cls.model = cls.folder / "model.onnx"
        graph = '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) { y = Neg(x) }'
        onnx.save(onnx.parser.parse_model(graph), cls.model)
        cls.client, cls.binding, cls.stand_in = (cls.folder / name for name in ("client.o", "binding", "stand_in.o"))
        cls.stand_in.with_suffix(".c").write_text("void* OrtGetApiBase(void) { return 0; }")
        cls.cc("-c", "-fPIC", cls.stand_in.with_suffix(".c"), "-o", cls.stand_in)
        cls.cc("-c", CLIENT, "-o", cls.client)
        cls.cc(CLIENT, "-DBY_PATH", "-ldl", "-o", cls.binding)

    @staticmethod
    def cc(*arguments):
        subprocess.run(["cc", f"-I{HEADERS}", *arguments], env={"PATH": "/usr/bin:/bin"}, check=True)

    def application(self, soname, tags="--enable-new-dtags"):
        """A program and, beside it, the library that it was linked against."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        program, library, script = folder / "program", folder / soname, folder / "versions"
        script.write_text(f"VERS_{RELEASES[soname]} {{ global: OrtGetApiBase; }};")
        self.cc("-shared", self.stand_in, f"-Wl,-soname,{soname},--version-script,{script}", "-o", library)
        self.cc(self.client, library, f"-Wl,{tags},-rpath,$ORIGIN", "-o", program)
        self.assertEqual(self.result_of(program).stdout, "stand-in\n")
        return program, library

    def result_of(self, program, *library, **variables):
        command = [program, self.model, *library]
        return subprocess.run(command, env=variables, cwd=self.folder, capture_output=True, text=True, check=True)

    def assert_runs_frit(self, program, *library, **variables):
        result = self.result_of(program, *library, **variables)
        self.assertRegex(result.stdout, "Frit.*\n-1 2\n")
        self.assertEqual(result.stderr, "")

    def move_the_tree(self):
        """As when the archive is unpacked, or the tree is shipped with an application."""
        moved = self.prefix.rename(self.folder / "moved")
        self.addCleanup(moved.rename, self.prefix)
        return moved / self.home.relative_to(self.prefix)

    def test_a_search_of_the_prefix_finds_no_libonnxruntime(self):
        self.assertEqual({path.parent for path in self.prefix.rglob("*libonnxruntime*")}, {self.home})

    def test_library_path(self):
        home = self.move_the_tree()
        for soname in RELEASES:
            with self.subTest(soname):
                self.assert_runs_frit(self.application(soname)[0], LD_LIBRARY_PATH=home)

    def test_preload_beats_an_rpath(self):
        home = self.move_the_tree()
        for soname in RELEASES:
            with self.subTest(soname):
                program, _ = self.application(soname, "--disable-new-dtags")
                self.assertEqual(self.result_of(program, LD_LIBRARY_PATH=home).stdout, "stand-in\n")
                self.assert_runs_frit(program, LD_PRELOAD=home / "libonnxruntime.so.1")

    def test_a_path_given_to_a_binding(self):
        library = self.move_the_tree() / "libonnxruntime.so"
        self.assert_runs_frit(self.binding, library)
        self.assert_runs_frit(self.binding, library.relative_to(self.folder))

    def test_a_link(self):
        home = self.move_the_tree()
        for soname in RELEASES:
            with self.subTest(soname):
                program, library = self.application(soname)
                library.unlink()
                library.symlink_to(home / "libonnxruntime.so.1")
                self.assert_runs_frit(program)
                self.assert_runs_frit(self.binding, library)

    def test_a_copy_finds_the_folder_that_it_came_from(self):
        for home in (self.home, Path(BUILD, "dropin")):
            for soname in RELEASES:
                with self.subTest(soname, home=home):
                    program, library = self.application(soname)
                    shutil.copy(home / "libonnxruntime.so.1", library)
                    self.assert_runs_frit(program)
                    self.assert_runs_frit(self.binding, library)

    def test_a_copy_from_a_tree_that_has_moved_says_what_it_needs(self):
        home = self.move_the_tree()
        program, library = self.application("libonnxruntime.so.1")
        shutil.copy(home / "libonnxruntime.so.1", library)
        result = self.result_of(program)
        self.assertEqual(result.stdout, "no API\n")
        self.assertRegex(result.stderr, "libfrit_dropin.so: cannot open.*\n.*link.*LD_LIBRARY_PATH")
        self.assert_runs_frit(self.binding, library, LD_LIBRARY_PATH=home)
        library.with_name("libfrit_dropin.so").symlink_to(home / "libfrit_dropin.so")
        self.assert_runs_frit(program)

    def test_the_host_has_loaded_an_older_runtime(self):
        """As Java, Node and .NET have."""
        if not (runtime := compilers_runtime(COMPILER)):
            self.skipTest("needs a compiler with a sysroot, as that of ./dev")
        self.assert_runs_frit(self.binding, self.home / "libonnxruntime.so", LD_PRELOAD=runtime)

    def test_the_library_itself_needs_only_the_c_library(self):
        listed = subprocess.check_output(["readelf", "--dynamic", self.home / "libonnxruntime.so.1"], text=True)
        needed = {line.split("[")[1].split(".")[0] for line in listed.splitlines() if "(NEEDED)" in line}
        self.assertLessEqual(needed, {"libc", "libdl"})


if not shutil.which("cc", path="/usr/bin:/bin"):
    print("skipped: the system has no C compiler of its own")
    sys.exit(77)
unittest.main()
