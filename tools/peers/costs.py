"""Measures what surrounds a warm run: starting, memory, new shapes, and growth with the size of a model."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import frit
import numpy as np
import onnx
import onnx.parser
from benchmark import wait_until_idle
from common import ROOT
from models import MODELS, Model
from onnx import helper
from runtimes import RUNTIMES, load_frit

BERT = MODELS["bert-base-dynamo"]
ROUNDS = 7
WARM_UP_RUNS = 4


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def seconds_to_load(load: Callable[[], object]) -> float:
    """Without the time to free the session."""
    wait_until_idle()
    kept: list[object] = []
    return seconds(lambda: kept.append(load()))


def frit_report(command: str, model: Path, *flags: str) -> Any:
    """From a process of its own, whose peak memory is then Frit's. The shell keeps this one's from passing on."""
    words = [str(ROOT / "build/bin/frit"), command, str(model), "--json", *flags]
    return json.loads(subprocess.check_output(["sh", "-c", '"$@"; exit', "sh", *words]))


def save(text: str, path: Path) -> Path:
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text), path)
    return path


def start(_: Path) -> Iterator[str]:
    feeds, path = BERT.feeds(1, 128), BERT.path()
    times: dict[str, list[float]] = {"frit": [], "onnxruntime": []}
    for _round in range(ROUNDS):
        for name, taken in times.items():
            wait_until_idle()
            began = time.perf_counter()
            run = RUNTIMES[name](path, 0)
            run(feeds)
            taken.append(time.perf_counter() - began)
            del run
    ours, theirs = map(median, times.values())
    yield f"BERT-base, file to first result: {ours * 1000:.0f} ms, {ours / theirs:.2f} of ONNX Runtime's time"


def warm_cache(folder: Path) -> Iterator[str]:
    """Each session goes before the next is made, so that only the cache can spare it any work."""
    external = folder / "external.onnx"
    onnx.save(onnx.load(BERT.path()), external, save_as_external_data=True, location="external.data")
    options = frit.SessionOptions(weight_cache=folder / "cache")
    for path, place in ((BERT.path(), "in the file"), (external, "external")):
        loads: list[Callable[[], object]] = [
            partial(frit.InferenceSession, path, options),
            partial(RUNTIMES["onnxruntime"], path, 0),
        ]
        for _pass in ("fill", "check"):
            time.sleep(1)  # Frit does not trust the dates of a file that has only just changed.
            loads[0]()
        ours, theirs = np.median([[seconds_to_load(load) for load in loads] for _ in range(ROUNDS)], axis=0)
        yield (
            f"BERT-base, weights {place}, creating a session with a warm cache: {ours * 1000:.0f} ms, "
            f"{theirs / ours:.1f} times as fast as ONNX Runtime"
        )


def memory(_: Path) -> Iterator[str]:
    flags = ("--dim", "batch=1", "--dim", "sequence=128")
    peak = frit_report("bench", BERT.path(), "--runs", "3", *flags)["peak_memory_bytes"]
    arena = frit_report("explain", BERT.path(), *flags)["arena_bytes"]
    yield f"BERT-base, peak memory less the arena: {(peak - arena) / BERT.path().stat().st_size:.2f} of the weights"


def first_against_warm(model: Model) -> list[float]:
    """At each of several lengths, in a session that has met only a shorter one."""
    run = load_frit(model.path(), 0)
    batches = [model.feeds(1, length) for length in range(16, 129, 8)]
    for _ in range(WARM_UP_RUNS):
        run(model.feeds(1, 15))
    return [seconds(run, feeds) / median(seconds(run, feeds) for _ in range(3)) for feeds in batches]


def new_shapes(_: Path) -> Iterator[str]:
    for model in (MODELS["minilm"], BERT):
        ratios = np.median([first_against_warm(model) for _ in range(ROUNDS)], axis=0)
        yield f"{model.name}, a new length: {median(ratios):.2f} of a warm run, at most {max(ratios):.2f}"


def one_node(folder: Path) -> Iterator[str]:
    report = frit_report("bench", save("g (float[4] x) => (float[4] y) { y = Relu(x) }", folder / "relu.onnx"))
    yield f"One node, through the C API: {report['p50_ms'] * 1000:.2f} µs"


def attention_memory(folder: Path) -> Iterator[str]:
    path = save(
        """g (float[1, 12, n, 64] q, float[1, 12, 64, n] k, float[1, 12, n, 64] v) => (float[1, 12, n, 64] y)
           { s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }""",
        folder / "attention.onnx",
    )
    peaks = {
        n: frit_report("bench", path, "--runs", "1", "--dim", f"n={n}")["peak_memory_bytes"] for n in (512, 2048, 8192)
    }
    yield "Attention, peak memory: " + ", ".join(f"{peak / 1e6:.0f} MB at {n} tokens" for n, peak in peaks.items())


def many_nodes(folder: Path) -> Iterator[str]:
    block = "a{0} = MatMul(v{0}, w) b{0} = Add(a{0}, v{0}) c{0} = Tanh(b{0}) d{0} = Transpose(c{0}) v{1} = Erf(d{0})"
    for nodes in (10_000, 30_000, 100_000):
        body = " ".join(block.format(i, i + 1) for i in range(nodes // 5))
        text = f"g (float[2, 2] v0) => (float[2, 2] v{nodes // 5}) <float[2, 2] w = {{1, 2, 3, 4}}> {{ {body} }}"
        path = save(text, folder / "deep.onnx")
        reports = [frit_report("bench", path, "--runs", "1") for _ in range(3)]
        load, peak = (median(report[key] for report in reports) for key in ("load_ms", "peak_memory_bytes"))
        yield f"{nodes} nodes: loads in {load:.0f} ms, peak memory {peak / 1e6:.0f} MB"


def large_model(folder: Path) -> Iterator[str]:
    """Each layer's weight moves a row one place along, so that the result shows whether all were read aright."""
    width, layers = 8192, 12
    model = onnx.load(save(f"g (float[1, {width}] v0) => (float[1, {width}] v{layers}) {{}}", folder / "large.onnx"))
    with open(folder / "weights", "wb") as file:
        for layer in range(layers):
            weight = model.graph.initializer.add(name=f"w{layer}", data_type=1, dims=[width, width], data_location=1)
            weight.external_data.add(key="location", value="weights")
            weight.external_data.add(key="offset", value=str(file.tell()))
            np.roll(np.eye(width, dtype=np.float32), layer + 1, axis=1).tofile(file)
            model.graph.node.append(helper.make_node("MatMul", [f"v{layer}", f"w{layer}"], [f"v{layer + 1}"]))
        size = file.tell()
    onnx.save(model, folder / "large.onnx")
    x = np.arange(width, dtype=np.float32)[None]
    if not np.array_equal(load_frit(folder / "large.onnx", 0)({"v0": x})[0], np.roll(x, sum(range(layers + 1)))):
        sys.exit("the large model gives a wrong result")
    report = frit_report("bench", folder / "large.onnx", "--runs", "1")
    load, peak = report["load_ms"], report["peak_memory_bytes"]
    yield f"{size / 1e9:.1f} GB of external data: loads in {load:.0f} ms, peak memory {peak / size:.2f} of that"


def main() -> None:
    every = (start, warm_cache, memory, new_shapes, one_node, attention_memory, many_nodes, large_model)
    measures = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(prog="./dev bench-costs", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            for line in measures[name](Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
