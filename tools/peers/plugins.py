"""Runs the zoo's fp32 models, and MiniLM, on the vendors' plugins under ONNX Runtime and under Frit.

Fails unless Frit is right wherever ONNX Runtime is, and the plugin takes at least 90% as many nodes in all. Of one
model it may take fewer, if its share of the nodes is no smaller: ONNX Runtime counts the Transposes that it adds, and
nodes that Frit folds. A plugin that offers no device is skipped, with its reason. Each model and host has a
process, as a plugin serves only one host.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import ROOT, Array, Feeds
from onnx import numpy_helper

PLUGINS = ["webgpu", "openvino", "nv_tensorrt_rtx"]
HOSTS = ["onnxruntime", "frit"]
NOT_FP32 = ["*_fp16_*", "*_int8_*", "*_int4_*"]
LEAST_SHARE = 0.9

Outcome = dict[str, Any]


def read_tensors(folder: Path, prefix: str, names: list[str]) -> Feeds:
    """A file belongs to the port that it names, or else to the one at its position."""
    tensors = [onnx.load_tensor(folder / f"{prefix}_{i}.pb") for i in range(len(list(folder.glob(f"{prefix}_*"))))]
    return {
        tensor.name if tensor.name in names else name: numpy_helper.to_array(tensor)
        for tensor, name in zip(tensors, names, strict=False)
    }


def is_close(actual: Array, expected: Array, tolerance: dict[str, float]) -> bool:
    if actual.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, tolerance.get("rtol", 1e-3), tolerance.get("atol", 1e-7), equal_nan=True)


def work(host: str, plugin: str, case: Path | None) -> Outcome:
    """The same calls serve both hosts. Without a case, it only looks for a device."""
    runtime, package = importlib.import_module(host), importlib.import_module(f"onnxruntime_ep_{plugin}")
    runtime.set_default_logger_severity(3)
    runtime.register_execution_provider_library(plugin, package.get_library_path())
    devices = [device for device in runtime.get_ep_devices() if device.ep_name == package.get_ep_name()]
    if not devices:
        return {"error": "it loads, and offers no device on this machine"}
    if case is None:
        return {}
    options = runtime.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    if host != "frit":
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = runtime.InferenceSession(str(case / "model.onnx"), options, enable_fallback=False)
    if host == "frit":
        providers = [node["provider"] for node in session.explain()["assignments"]]
    else:
        providers = [part.ep_name for part in session.get_provider_graph_assignment_info() for _ in part.get_nodes()]
    outcome = {"taken": providers.count(package.get_ep_name()), "nodes": len(providers)}

    tolerance = json.loads((case / "data.json").read_text())
    for data in sorted(case.glob("test_data_set_*")):
        expected = read_tensors(data, "output", [port.name for port in session.get_outputs()])
        results = session.run(list(expected), read_tensors(data, "input", [port.name for port in session.get_inputs()]))
        for (name, wanted), result in zip(expected.items(), results, strict=True):
            if not is_close(result, wanted, tolerance):
                return outcome | {"error": f"{name} is wrong in {data.name}"}
    return outcome


def ask(host: str, plugin: str, case: Path | None = None) -> Outcome:
    command = [sys.executable, "-P", __file__, "--worker", host, plugin, *([str(case)] if case else [])]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return dict(json.loads(result.stdout.splitlines()[-1]))
    return {"error": (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1][:300]}


def make_minilm(case: Path) -> Path:
    """With the outputs of ONNX Runtime's CPU provider."""
    model = importlib.import_module("models").MODELS["minilm"]
    (data := case / "test_data_set_0").mkdir(parents=True)
    (case / "model.onnx").write_bytes(model.path().read_bytes())
    (case / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": 1e-4}))
    session = importlib.import_module("onnxruntime").InferenceSession(str(model.path()))
    feeds = model.feeds(2, None)
    outputs = dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds), strict=True))
    for prefix, tensors in ("input", feeds), ("output", outputs):
        for index, (name, tensor) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(tensor, name), data / f"{prefix}_{index}.pb")
    return case


def find_cases(patterns: list[str], folder: Path) -> Iterator[Path]:
    with tarfile.open(ROOT / "test/cases/cases.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for case in [*sorted((folder / "zoo").iterdir()), folder / "minilm"]:
        if any(fnmatch(case.name, each) for each in patterns) and not any(fnmatch(case.name, x) for x in NOT_FP32):
            yield case if case.exists() else make_minilm(case)


def spell(outcome: Outcome) -> str:
    count = f"{outcome['taken']} of {outcome['nodes']}" if "taken" in outcome else "-"
    return f"{count:>12} {'FAILS' if 'error' in outcome else 'right':<5}"


def judge(pairs: dict[str, tuple[Outcome, Outcome]], case_count: int) -> bool:
    """`pairs` has ONNX Runtime's outcome and Frit's, for the models in which the former is right."""
    wrong = [name for name, (_, ours) in pairs.items() if "error" in ours]
    fewer = {name: pair for name, pair in pairs.items() if pair[1]["taken"] < LEAST_SHARE * pair[0]["taken"]}
    short = [name for name, (a, b) in fewer.items() if b["taken"] / b["nodes"] < a["taken"] / a["nodes"]]
    there, here = (sum(pair[host]["taken"] for pair in pairs.values()) for host in (0, 1))
    print(f"Right under ONNX Runtime: {len(pairs)} of {case_count}. Of those, wrong under Frit: {wrong or 'none'}")
    print(f"Nodes taken: {here} under Frit, {there} there, which is {here / max(there, 1):.1%}")
    print(f"Models in which it takes under {LEAST_SHARE:.0%} as many: {list(fewer) or 'none'}")
    print(f"Of those, with a smaller share of the model's nodes too: {short or 'none'}")
    return not wrong and not short and here >= LEAST_SHARE * there


def check(plugin: str, cases: list[Path]) -> bool:
    print(f"\n{plugin}: the nodes that it takes, and its outputs\n{'':<30}{'ONNX Runtime':>18}{'Frit':>19}")
    theirs, ours = ask(HOSTS[0], plugin), ask(HOSTS[1], plugin)
    if "error" in theirs or "error" in ours:
        print(f"skipped\n  ONNX Runtime: {theirs.get('error', 'works')}\n  Frit: {ours.get('error', 'works')}")
        return "error" in theirs
    pairs = {}
    for case in cases:
        theirs, ours = ask(HOSTS[0], plugin, case), ask(HOSTS[1], plugin, case)
        print(f"{case.name:<30}{spell(theirs)} {spell(ours)} {ours.get('error', theirs.get('error', ''))}", flush=True)
        if "error" not in theirs:
            pairs[case.name] = theirs, {"taken": 0, "nodes": 1} | ours
    return judge(pairs, len(cases))


def main() -> int:
    if sys.argv[1:2] == ["--worker"]:
        host, plugin, *case = sys.argv[2:]
        print(json.dumps(work(host, plugin, Path(case[0]) if case else None)))
        return 0
    parser = argparse.ArgumentParser(prog="./dev test-plugins", description=__doc__)
    parser.add_argument("models", nargs="*", default=["*"], help="patterns, such as 'bert_*' or minilm")
    parser.add_argument("--plugin", action="append", choices=PLUGINS, help="only this one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = list(find_cases(arguments.models, Path(folder)))
        failed = [plugin for plugin in arguments.plugin or PLUGINS if not check(plugin, cases)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
