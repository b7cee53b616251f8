"""What tools/dev/check_gpu runs. Paths are from the root, which is laid out alike in a checkout and in a pack."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FRIT, TESTS = "build/bin/frit", "build/bin/frit_cuda_tests"
PYTHON = os.environ.get("FRIT_PEERS_PYTHON", sys.executable)
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SANITIZER = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=TOOLKIT / "bin")

Command = Sequence[str]


@dataclass(frozen=True)
class Step:
    name: str
    seconds: int
    # By label. Each is a process, because a bad address spoils all of a process's later work on the GPU.
    commands: Callable[[], dict[str, Command]]
    shown: str = r"(?m)^FAIL .*"  # The lines of their output that go into the summary.
    variables: dict[str, str] = field(default_factory=dict)
    lacks: str = ""  # A program without which it is skipped.


def environment() -> dict[str, str]:
    """pip's NVIDIA libraries come first: cuDNN may be nowhere else, and PyTorch shares a process with Frit."""
    script = "import sys; print(*sys.path, sep='\\n')"
    roots = subprocess.check_output([PYTHON, "-c", script], text=True).splitlines()
    folders = [str(folder) for root in filter(None, roots) for folder in sorted(Path(root).glob("nvidia/*/lib"))]
    folders += [os.environ.get("LD_LIBRARY_PATH", ""), str(TOOLKIT / "lib64")]
    return os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
        "PYTHONPATH": str(ROOT / "build/python"),
        "PYTHONFAULTHANDLER": "1",
        "PYTHONUNBUFFERED": "1",
        "FRIT_REQUIRE_GPU": "1",
        "HF_HUB_OFFLINE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def tests(pattern: str, *prefix: str) -> dict[str, Command]:
    """The tests of the real module whose names match, as in GoogleTest's filters."""
    command = [TESTS, "--gtest_list_tests", f"--gtest_filter={pattern}"]
    listed = subprocess.check_output(command, cwd=ROOT, env=environment(), stderr=subprocess.STDOUT, text=True)
    names = [line.split()[0] for line in listed.splitlines() if line.startswith("  ")]
    return {name: [*prefix, TESTS, f"--gtest_filter=*.{name}"] for name in names if name.endswith("/Gpu")}


def sanitized(tool: str, seconds: int) -> Step:
    """Each family of `frit check`. For races, only Frit's own kernels are watched."""

    def commands() -> dict[str, Command]:
        report = subprocess.run([FRIT, "check", "--json"], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        # A call that fails is no fault by itself: Frit and the libraries go on from some.
        flags = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        flags += ["--kernel-name", "kns=frit"] * (tool == "racecheck")
        families = [result["family"] for result in json.loads(report)["results"]]
        return {family: [str(SANITIZER), *flags, FRIT, "check", "--provider=cuda", family] for family in families}

    shown = r"(?m)^=+ (?:Invalid|Error|Race).*"
    return Step(tool, seconds, commands, shown, lacks="" if SANITIZER else "compute-sanitizer")


def zoo(tiny: bool) -> dict[str, Command]:
    """Against the outputs that the cases hold; then the tests of placement, fp16, generation and ONNX's own cases."""
    cases = ROOT / "build/cases"
    groups = {"traps": [str(model.parent) for model in sorted(cases.glob("traps/*/model.onnx"))]}
    for model in sorted(cases.glob("zoo/*/model.onnx")):
        groups.setdefault(model.parent.name.partition("_")[0], []).append(str(model.parent))
    chosen = ["distilbert", "traps"] if tiny else list(groups)
    own: dict[str, Command] = {name: [FRIT, "test", "--provider=cuda", *groups.get(name, [])] for name in chosen}
    return tests("*FusedEncoder*" if tiny else "*Zoo*:*NodeTests*") | own


def parts(tiny: bool) -> dict[str, list[Step]]:
    """Each part ends within 8 minutes, and all within 22."""

    def single(name: str, seconds: int, *command: str, shown: str) -> Step:
        return Step(name, seconds, lambda: {name: command}, shown)

    def benchmark(name: str, seconds: int) -> Step:
        command = [PYTHON, "tools/peers/gpu_benchmark.py", name, "--provider=cuda", *["--tiny"] * tiny]
        return single(name, seconds, *command, shown=r"(?m)^\| (?!Case|---).*|^\w+Error.*")

    # A call that a library refuses runs on a slow kernel, so the log is to say why.
    talkative = {"CUBLASLT_LOG_LEVEL": "1", "CUDNN_LOGLEVEL_DBG": "1", "CUDNN_LOGDEST_DBG": "stderr"}
    torch_tests = ["-m", "unittest", "discover", "-s", "test/python", "-p", "torch_test.py"]
    smoke = [FRIT, "check", "--provider=cuda"]
    kernels = "*.Pools/*:*.NothingFallsBack*" if tiny else "-*Zoo*:*NodeTests*"
    return {
        "checks": [
            Step("smoke", 60, lambda: {"smoke": smoke}, r"(?m)^(?:FAIL|frit:) .*|^Device(?:\n  .*)*", talkative),
            Step("kernels", 90, partial(tests, kernels), variables=talkative),
            Step("zoo", 150, partial(zoo, tiny)),
            single("torch", 30, PYTHON, *torch_tests, shown=r"(?m)^(?:FAIL|ERROR): .*"),
            sanitized("memcheck", 70),
            sanitized("racecheck", 50),
        ],
        "benchmarks": [
            benchmark("int4", 40),
            benchmark("bert", 160),
            benchmark("resnet", 120),
            benchmark("llama", 130),
        ],
        "more": [
            benchmark("lengths", 50),
            benchmark("classifier", 90),
            benchmark("gpt2", 100),
            benchmark("vit", 80),
            benchmark("threads", 70),
        ],
    }
