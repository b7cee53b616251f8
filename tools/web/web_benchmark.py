"""Weighs the npm package, and times it against the native library held to 128-bit vectors.

The two sides take turns on one thread each, and each side's fastest run counts. A run of the package includes its round
trip to the worker. Against Node the clock is CPU time; a page has only wall time, and needs a quiet machine.
"""

import argparse
import ctypes
import json
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import frit
import numpy as np
from web_models import CACHE, minilm, mobilenet

Feeds = dict[str, np.ndarray[Any, Any]]
HERE = Path(__file__).parent
LARGEST_DOWNLOAD = 2.5e6
LEAST_SPEED = 0.7


def tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def image() -> Feeds:
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


# The model, its inputs, and how far the sides may differ beside the largest result. A last bit can move an activation
# of the int8 model by a whole step.
CASES: dict[str, tuple[Callable[[], Path], Feeds, float]] = {
    "minilm-16": (lambda: minilm("onnx/model.onnx"), tokens(1, 16), 1e-4),
    "minilm-128": (lambda: minilm("onnx/model.onnx"), tokens(1, 128), 1e-4),
    "minilm-int8-128": (lambda: minilm("onnx/model_quantized.onnx"), tokens(1, 128), 0.1),
    "mobilenetv3": (mobilenet, image(), 1e-4),
}


def hold_to_128_bits() -> None:
    """Calls hwy::DisableTargets in the Highway that libfrit has loaded. Arm's targets have 128 bits anyway."""
    if platform.machine() == "x86_64":
        avx2_and_wider = (1 << 10) - 1
        ctypes.CDLL("libhwy.so.1")._ZN3hwy14DisableTargetsEl(ctypes.c_int64(avx2_and_wider))


class Package:
    """The other side, in timer.js."""

    def __init__(self, folder: Path, host: str) -> None:
        self.clock = time.process_time if host == "node" else time.perf_counter
        command = ["node", str(HERE / "timer.js"), str(folder), str(CACHE), host]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def call(self, method: str, *arguments: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("timer.js has ended"))


def compare(name: str, package: Package, rounds: int) -> bool:
    make, feeds, tolerance = CASES[name]
    path = make()
    options = frit.SessionOptions()
    options.intra_op_num_threads = 1
    session = frit.InferenceSession(str(path), options)
    expected = np.ravel(session.run(None, feeds)[0])
    packed = {key: [value.dtype.name, value.ravel().tolist(), value.shape] for key, value in feeds.items()}
    actual = package.call("load", str(path.relative_to(CACHE)), packed)
    error = np.abs(actual - expected).max() / np.abs(expected).max()

    native, web = [], []
    for _ in range(rounds):
        for _ in range(3):
            start = package.clock()
            session.run(None, feeds)
            native.append(1000 * (package.clock() - start))
        web += package.call("time", 3)
    speed = min(native) / min(web)
    print(f"{name:16} {min(native):9.2f} {min(web):9.2f} {speed:6.0%} {error:11.1e}", flush=True)
    return bool(speed >= LEAST_SPEED and error <= tolerance)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-wasm", description=__doc__)
    parser.add_argument("package", type=Path, help="the package's folder, which ./dev supplies")
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--host", choices=["node", "chromium"], default="node")
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")

    hold_to_128_bits()
    package = Package(arguments.package, arguments.host)
    with package.process:
        sizes = package.call("weigh")
        print("Download: " + ", ".join(f"{size / 1e6:.2f} MB {way}" for way, size in sizes.items()))
        print(f"{'':16} {'native ms':>9} {'web ms':>9} {'speed':>6} {'difference':>11}")
        met = [compare(name, package, arguments.rounds) for name in arguments.cases]
    return 0 if all(met) and sizes["gzip"] <= LARGEST_DOWNLOAD else 1


if __name__ == "__main__":
    sys.exit(main())
