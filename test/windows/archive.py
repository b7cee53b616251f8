"""Unpacks the zip and uses it as a user would. The arguments are the build's folder and the emulator, if any."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

import numpy as np
import onnx

BUILD, EMULATOR = Path(sys.argv[1]), sys.argv[2:]
ROOT = Path(__file__).resolve().parents[2]
SYSTEM_DLL = re.compile(r"(kernel32|advapi32|dbghelp|api-ms-win-.*)\.dll", re.IGNORECASE)
HEADER = '<ir_version: 10, opset_import: ["": 21, "test": 1]>'
SQUARE = "g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }"


def output_of(*command, **options):
    return subprocess.check_output(command, timeout=300, **options).decode()


def describe(file):
    return output_of("llvm-objdump-22", "--private-headers", file)


def exports(file):
    return {name: int(number) for number, name in re.findall(r"(?m)^ +(\d+) +0x\w+ +(\w+)$", describe(file))}


class Archive(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output_of("cpack", "-B", cls.scratch, cwd=BUILD)
        [archive] = cls.scratch.glob("frit-*-windows-x64.zip")
        cls.folder = cls.scratch / "é 模型 😀"
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(cls.folder)
        cls.tree = cls.folder / archive.stem

    def frit(self, *arguments):
        return output_of(*EMULATOR, self.tree / "bin/frit.exe", *arguments, cwd=self.folder)

    def failure_of(self, *arguments):
        command = [*EMULATOR, self.tree / "bin/frit.exe", *arguments]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300, check=False)
        self.assertIn(result.returncode, (1, 2))
        return result.stderr

    def save(self, path, graph):
        onnx.save(onnx.parser.parse_model(HEADER + graph), self.folder / path)
        return path

    def test_it_needs_only_the_systems_dlls(self):
        files = [*self.tree.rglob("*.dll"), *self.tree.rglob("*.exe")]
        self.assertEqual({file.name for file in files}, {"frit.exe", "frit.dll", "frit_ort.dll", "onnxruntime.dll"})
        for file in files:
            others = {name for name in re.findall(r"DLL Name: (.*)", describe(file)) if not SYSTEM_DLL.fullmatch(name)}
            self.assertEqual(
                others, {"frit.dll"} if file.stem in ("frit_ort", "frit") and file.name != "frit.dll" else set()
            )

    def test_the_libraries_have_the_build_id_that_the_weight_cache_needs(self):
        for file in ("bin/frit.dll", "lib/frit-onnxruntime/onnxruntime.dll"):
            self.assertIn("PDBGUID", output_of("llvm-readobj-22", "--coff-debug-directory", self.tree / file))

    def test_frit_exports_the_headers_functions(self):
        code = re.sub(r"/\*.*?\*/", "", (self.tree / "include/frit/frit.h").read_text(), flags=re.DOTALL)
        declared = set(re.findall(r"\b(frit_\w+)\((?!\*)", code))
        self.assertEqual(set(exports(self.tree / "bin/frit.dll")), declared)
        self.assertEqual(set((self.tree / "lib/frit.def").read_text().split()[3:]), declared)

    def test_the_dropin_has_microsofts_ordinals(self):
        numbers = exports(self.tree / "lib/frit-onnxruntime/onnxruntime.dll")
        self.assertEqual((numbers["OrtGetApiBase"], numbers["OrtSessionOptionsAppendExecutionProvider_CPU"]), (1, 2))
        self.assertEqual(set(numbers), set(re.findall(r"\* (Ort\w+)\(", (ROOT / "dropin/exports.cc").read_text())))

    def test_a_program_in_msvcs_mode_links_and_runs(self):
        """It has no C library, so that it needs only the compiler's own headers."""
        source, program = ROOT / "test/windows/msvc_client.c", self.tree / "bin/client.exe"
        flags = ["--driver-mode=cl", "--target=x86_64-pc-windows-msvc", "/W4", "/WX", "/X", "/Zl", "/GS-", "/c"]
        flags += [
            "/clang:-ffreestanding",
            f"/I{self.tree}/include",
            f"/imsvc{output_of('clang-22', '-print-resource-dir').strip()}/include",
        ]
        self.addCleanup(program.unlink, missing_ok=True)
        for language in ("/TC", "/TP"):
            output_of("clang-22", *flags, language, "/Foclient.obj", "--", source, cwd=self.scratch)
            link = ["/entry:Start", "/subsystem:console", f"/out:{program}", "client.obj", self.tree / "lib/frit.lib"]
            output_of("lld", "-flavor", "link", *link, cwd=self.scratch)
            self.assertEqual(subprocess.run([*EMULATOR, program], timeout=300, check=False).returncode, 42)

    def test_a_cmake_project_finds_it(self):
        build = self.scratch / "examples"
        toolchain = ROOT / "cmake/toolchains/windows.cmake"
        package = f"-Dfrit_DIR={self.tree}/lib/cmake/frit"
        output_of("cmake", "-GNinja", "-S", ROOT / "examples", "-B", build, "--toolchain", toolchain, package)
        output_of("cmake", "--build", build, "--target", "run")
        self.assertIn("DLL Name: frit.dll", describe(build / "run.exe"))

    def test_the_command_takes_and_prints_unicode(self):
        np.save(self.folder / "ввод.npy", np.ones((256, 256), np.float32))
        printed = self.frit("run", self.save("模型.onnx", SQUARE), "-i", "x=ввод.npy", "-o", "έξοδος 😀")
        self.assertIn("έξοδος 😀", printed)
        self.assertNotIn("\r", printed)
        np.testing.assert_array_equal(np.load(self.folder / "έξοδος 😀/output_0.npy"), 256)

    def test_a_console_shows_unicode(self):
        screen, console = os.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, console)
        command = [*EMULATOR, self.tree / "bin/frit.exe", "run", "é模型.onnx"]
        subprocess.run(command, stdin=console, stdout=console, stderr=console, timeout=300, check=False)
        self.assertIn("é模型.onnx", os.read(screen, 4096).decode())

    def test_the_command_profiles(self):
        report = json.loads(self.frit("bench", self.save("m.onnx", SQUARE), "--json", "--profile", "профиль.json"))
        self.assertGreater(report["peak_memory_bytes"], 1 << 20)
        self.assertIn("MatMul", (self.folder / "профиль.json").read_text())

    def test_an_operator_library_loads(self):
        (self.folder / "演算子.dll").write_bytes((BUILD / "bin/frit_test_operators.dll").read_bytes())
        model = self.save("bump.onnx", "g (float[2] x) => (float[2] y) { y = test.Bump(x) }")
        np.save(self.folder / "x.npy", np.float32([1, 2]))
        self.frit("run", model, "--operator-library", "./演算子.dll", "-i", "x=x.npy", "-o", "bumped")
        np.testing.assert_array_equal(np.load(self.folder / "bumped/output_0.npy"), [2, 3])

    def test_a_plugin_is_refused(self):
        self.assertIn("only on Linux", self.failure_of("run", self.save("m.onnx", SQUARE), "--provider", "./p.dll"))

    def test_a_link_does_not_lead_out_of_a_models_folder(self):
        (self.scratch / "secret").write_bytes(bytes(8))
        (self.folder / "w.bin").symlink_to(self.scratch / "secret")
        model = self.save("w.onnx", 'g () => (float[2] y) <float[2] w = ["location": "w.bin"]> { y = Neg(w) }')
        self.assertIn("a symbolic link leads out", self.failure_of("run", model))

    def test_the_deepest_model_fits_a_stack_of_one_megabyte(self):
        self.assertRegex(describe(self.tree / "bin/frit.exe"), r"SizeOfStackReserve\s+0+100000\n")
        nodes = "y0 = Neg(x)"
        for depth in range(1, 48):
            branch = f"g{depth} () => (float[2] y{depth - 1}) {{ {nodes} }}"
            other = f"h{depth} () => (float[2] z{depth}) {{ z{depth} = Abs(x) }}"
            nodes = f"y{depth} = If <then_branch = {branch}, else_branch = {other}> (c)"
        text = f"g (float[2] x, bool c) => (float[2] y47) {{ {nodes} }}"
        # Protobuf's own parser, unlike ONNX's, stops short of this depth.
        (self.folder / "deep.onnx").write_bytes(onnx.onnx_cpp2py_export.parser.parse_model(HEADER + text)[2])
        np.save(self.folder / "x.npy", np.float32([1, 2]))
        np.save(self.folder / "c.npy", np.bool_(True))
        self.frit("run", "deep.onnx", "-i", "x=x.npy", "-i", "c=c.npy", "-o", "deep")
        np.testing.assert_array_equal(np.load(self.folder / "deep/output_0.npy"), [-1, -2])

    def test_a_dll_may_hold_a_static_session(self):
        self.save("../square.onnx", SQUARE)
        command = [*EMULATOR, BUILD / "bin/frit_unload.exe", "square.onnx"]
        self.assertEqual(output_of(*command, "exit", cwd=self.scratch).splitlines(), ["workers started"])
        self.assertEqual(
            output_of(*command, "free", cwd=self.scratch).splitlines(), ["workers started", "workers ended"]
        )


unittest.main(argv=sys.argv[:1])
