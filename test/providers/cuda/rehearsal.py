"""Rehearses tools/dev/check_gpu as a GPU host would meet it: from its archive, with nothing else of the project's.

The argument is the build folder. The emulator takes the place of the CUDA module.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

import onnx

BUILD = Path(sys.argv.pop(1)).resolve()
ROOT = Path(__file__).resolve().parents[3]
ENVIRONMENT = Path(sys.prefix).resolve()
UNSHARE = ["unshare", "--map-root-user", "--mount"]
SKIPPED = 77


def verdicts(output):
    return {name: verdict for verdict, name in re.findall(r"(?m)^(PASS|FAIL|SKIP) ([\w-]+),", output)}


class Rehearsal(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.archive, cls.pack = cls.folder / "pack.tar.gz", cls.folder / "frit-gpu"
        command = [sys.executable, "-B", ROOT / "tools/dev/check_gpu", "--pack", cls.archive, "--build", BUILD]
        subprocess.run(command, check=True)
        subprocess.run(["tar", "xf", cls.archive], cwd=cls.folder, check=True)
        (cls.folder / "python").mkdir()
        cls.module = cls.pack / "build/lib/libfrit_cuda.so"
        shutil.copy(cls.module, cls.folder / "gate.so")

    def setUp(self):
        shutil.copy(BUILD / "lib/libfrit_emulated.so", self.module)

    def on_the_host(self, command, status=0, **variables):
        """Runs a command line where the checkout, the build and the environment are empty folders.

        The host has a Python of its own, whose onnx lacks the node tests. The environment's plays it, at another path.
        """
        python = self.folder / "python"
        onnx_tests = python / Path(onnx.__file__).resolve().parent.relative_to(ENVIRONMENT) / "backend/test/data"
        hidden = sorted({onnx_tests, ENVIRONMENT, BUILD, ROOT}, reverse=True)  # A folder before its parent.
        mounts = [["--bind", "--read-only", ENVIRONMENT, python], *(["-t", "tmpfs", "none", each] for each in hidden)]
        script = " && ".join([*(shlex.join(["mount", *map(str, each)]) for each in mounts), command])
        variables |= {
            "PATH": f"{self.folder}/bin:/usr/bin:/bin",
            "CUDA_HOME": "/nonexistent",
            "CUDA_VISIBLE_DEVICES": "",
        }
        (self.folder / "bin").mkdir(exist_ok=True)
        (self.folder / "bin/python3").write_text(f'#!/bin/sh\nexec {python}/bin/python3 "$@"\n')
        (self.folder / "bin/python3").chmod(0o755)
        result = subprocess.run(
            [*UNSHARE, "sh", "-c", script], cwd=self.folder, env=variables, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout

    def logs(self, name):
        with tarfile.open(self.folder / "out" / name) as archive:
            return {member.name: archive.extractfile(member).read().decode() for member in archive}

    def test_the_project_is_out_of_reach(self):
        folders = [ROOT] if ENVIRONMENT.is_relative_to(ROOT) else [ROOT, ENVIRONMENT]
        self.assertEqual(self.on_the_host(shlex.join(["find", *map(str, folders), "-mindepth", "1"])), "")

    def test_the_archive_is_small_and_whole(self):
        shutil.copy(self.folder / "gate.so", self.module)
        self.assertLess(self.archive.stat().st_size, 55 << 20)
        self.assertEqual([path for path in self.pack.rglob("*") if path.is_symlink()], [])
        listed = self.on_the_host("ldd frit-gpu/build/bin/* frit-gpu/build/lib/* frit-gpu/build/python/frit/*.so")
        found = dict(re.findall(r"(\S+) => (\S+)", listed))
        self.assertIn("libcudnn.so.9", found)
        outside = {name for name, path in re.findall(r"(\S+) => (\S+)", listed) if not path.startswith(str(self.pack))}
        self.assertEqual([name for name in outside if not re.match(r"lib(c|m|dl|rt|pthread)\.|libcu|libnv", name)], [])

    def test_the_parts_fit_their_time(self):
        seconds = list(
            map(int, re.findall(r"at most (\d+) s", self.on_the_host("frit-gpu/tools/dev/check_gpu --help")))
        )
        self.assertLess(max(seconds), 8 * 60)
        self.assertLess(sum(seconds), 22 * 60)

    def test_every_step_runs(self):
        output = self.on_the_host("frit-gpu/tools/dev/check_gpu --tiny --logs out")
        print(output)
        found, logs = verdicts(output), self.logs("check_gpu-all.tar.gz")
        self.assertEqual([name for name in found if found[name] != "SKIP"], ["smoke", "kernels", "zoo", "int4"])
        self.assertEqual(set(logs), {f"{name}.log" for name in [*found, "summary"]})
        for name in ("bert", "resnet", "llama", "lengths", "classifier", "gpt2", "vit"):
            self.assertRegex(logs[f"{name}.log"], "graph_replays [1-9]")
        self.assertIn("threads over one", logs["threads.log"])

    def test_without_a_gpu_each_step_fails_and_the_next_runs(self):
        shutil.copy(self.folder / "gate.so", self.module)
        output = self.on_the_host("frit-gpu/tools/dev/check_gpu --tiny --logs out smoke kernels zoo int4", 1)
        self.assertEqual(verdicts(output), dict.fromkeys(["smoke", "kernels", "zoo", "int4"], "FAIL"))
        self.assertIn("not available", self.logs("check_gpu-smoke-kernels-zoo-int4.tar.gz")["kernels.log"])

    def test_right_results_that_came_the_slow_way_fail(self):
        command = "frit-gpu/build/bin/frit check --provider cuda --json 'GEMM and'"
        report = json.loads(self.on_the_host(command, 1, FRIT_EMULATOR_REFUSES="1"))
        self.assertEqual(report["passed"], 0)
        self.assertRegex(report["results"][0]["reason"], r"\d+ cublaslt_refusals.*0 graph_replays$")
        output = self.on_the_host("frit-gpu/tools/dev/check_gpu --tiny --logs out resnet", 1, FRIT_EMULATOR_REFUSES="1")
        self.assertIn("FELL BACK", output)


if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode != 0:
    print("skipped: this system gives no mount namespace in which to hide the checkout")
    sys.exit(SKIPPED)
if not (ENVIRONMENT / "conda-meta").exists():
    print("skipped: this Python is not that of ./dev, and may not work from another folder")
    sys.exit(SKIPPED)
unittest.main()
