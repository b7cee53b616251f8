"""The GEMMs of a decoding step with int4 weights, against the same in fp16."""

from collections.abc import Iterator
from typing import Any

import frit
import numpy as np
import onnx
from common import Array
from gpu_frit import ERROR_RATIO, LEAST_ERROR, open_session, relative_error, time_warm, watch_counters, with_binding
from gpu_setting import Setting, report
from onnx import helper, numpy_helper

BLOCK, ZERO_POINT = 32, 8
TARGET = 2


def feed_forward_layers(width: int, layers: int, quantized: bool) -> bytes:
    """Up to four times the width and down again. The fp16 weights are exactly the int4 ones."""
    random, nodes = np.random.default_rng(0), []
    weights: dict[str, Array] = {}
    for index, (depth, columns) in enumerate([(width, 4 * width), (4 * width, width)] * layers):
        codes = random.integers(1, 16, (columns, depth), np.uint8)
        scale = np.float16(2 ** -np.round(np.log2(codes[0].std() * depth**0.5)))  # It keeps the magnitudes.
        x, w, y = f"x{index}", f"w{index}", f"x{index + 1}"
        if quantized:
            weights[w] = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(columns, -1, BLOCK // 2)
            weights[f"s{index}"] = np.full((columns, depth // BLOCK), scale)
            sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
            nodes.append(helper.make_node("MatMulNBits", [x, w, f"s{index}"], [y], domain="com.microsoft", **sizes))
        else:
            weights[w] = ((np.arange(16) - ZERO_POINT) * scale).astype(np.float16)[codes.T]
            nodes.append(helper.make_node("MatMul", [x, w], [y]))
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, [1, width]) for name in ("x0", y))
    graph = helper.make_graph(nodes, "g", [first], [last], [numpy_helper.from_array(a, n) for n, a in weights.items()])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def int4(setting: Setting) -> Iterator[bool]:
    # Even in int4, the weights are more than twice the size of a card's L2 cache.
    width, layers = (64, 1) if setting.tiny else (2048, 8)
    feeds = {"x0": np.random.default_rng(1).standard_normal((1, width)).astype(np.float16)}
    counts, times, outputs = watch_counters(setting), [], []
    for quantized in (False, True):
        run = with_binding(setting, frit, open_session(setting, feed_forward_layers(width, layers, quantized)), feeds)
        times.append(time_warm(setting, run))
        outputs.append(run(feeds)[0].numpy())
    ratio, error = times[0] / times[1], relative_error(outputs[1], outputs[0].astype(np.float64))
    count = 8 * width**2 * layers
    yield report(
        f"One row through {count / 1e6:.0f}M weights",
        "speed-up of int4 over fp16",
        f"{ratio:.2f}×",
        f"{TARGET}×",
        ratio >= TARGET,
        error <= ERROR_RATIO * LEAST_ERROR,
        f"fp16 {1000 * times[0]:.3f} ms at {2e-9 * count / times[0]:.0f} GB/s, "
        f"int4 {1000 * times[1]:.3f} ms; error {error:.1e}",
        counts(),
    )
