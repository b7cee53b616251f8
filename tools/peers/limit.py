"""The hardware's limit for a model: the time that its products and convolutions take at the processor's peak."""

import ctypes
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

from common import Feeds

ROUNDS = 2_000_000  # A few milliseconds.


@cache
def peak_loop() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("peak.c"), Path(folder, "peak.so")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ["CC"], *flags, source, "-o", library], check=True)
        loop = ctypes.CDLL(str(library)).multiply_and_add
    loop.argtypes, loop.restype = [ctypes.c_long, ctypes.POINTER(ctypes.c_float)], ctypes.c_double
    return loop


def peak_rate(threads: int, seconds: float) -> float:
    """Multiplications of float32 in a second, by all the threads at once."""
    loop = peak_loop()

    def rate(_: int) -> float:
        start, done = time.perf_counter(), 0.0
        while time.perf_counter() - start < seconds:
            done += loop(ROUNDS, ctypes.c_float(0.5))
        return done / (time.perf_counter() - start)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(rate, range(threads)))


def node_multiplications(operator: str, inputs: list[list[int]], output: list[int]) -> int:
    match operator:
        case "MatMul":
            return prod(output) * inputs[0][-1]
        case "Gemm":
            return prod(inputs[0]) * output[1]
        case "Conv":
            return prod(output) * prod(inputs[1][1:])
        case "ConvTranspose":
            return prod(inputs[0]) * prod(inputs[1][1:])
    return 0


def multiplications(path: Path, feeds: Feeds) -> int:
    """Of the file as it is written. The shapes come from ONNX Runtime's profile of a run without optimisations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.log_severity_level = True, 3
    options.add_session_config_entry("session.disable_prepacking", "1")  # Packed weights have no shape there.
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        session.run(None, feeds)
        nodes = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text())]

    def shapes(tensors: list[dict[str, list[int]]]) -> list[list[int]]:
        return [shape for tensor in tensors for shape in tensor.values()]

    return sum(
        node_multiplications(node["op_name"], shapes(node["input_type_shape"]), shapes(node["output_type_shape"])[0])
        for node in nodes
        if node.get("output_type_shape")
    )
