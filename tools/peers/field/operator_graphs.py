"""Operands and small graphs for the cases of single operators."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from common import Array, Feeds
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from onnx.helper import make_tensor_value_info as info

Case = tuple[bytes, Feeds]

rng = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(*shape: int) -> Array:
    return rng.random(shape, dtype=np.float32)


def ints(high: int, *shape: int, dtype: Any = np.int64) -> Array:
    return rng.integers(0, high, shape).astype(dtype)


def i64(*values: int) -> Array:
    return np.array(values, np.int64)


def f32(*values: float) -> Array:
    return np.array(values, np.float32)


class Constant:
    """Marks an operand as an initializer."""

    def __init__(self, value: Any) -> None:
        self.value = np.asarray(value)


def weights(*shape: int) -> Constant:
    return Constant(normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))))


def words(count: int, kinds: int) -> Array:
    return np.array([f"Word{i}" for i in ints(kinds, count)], object)


def graph(
    nodes: list[onnx.NodeProto], operands: dict[str, Any], outputs: Sequence[str] = ("y",), opset: int = 20
) -> Case:
    feeds = {k: v for k, v in operands.items() if not isinstance(v, Constant)}
    g = helper.make_graph(
        nodes,
        "g",
        [info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()],
        [onnx.ValueInfoProto(name=o) for o in outputs],
        [numpy_helper.from_array(v.value, k) for k, v in operands.items() if isinstance(v, Constant)],
    )
    m = helper.make_model(
        g, ir_version=10, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    )
    m = onnx.shape_inference.infer_shapes(m)
    for o in m.graph.output:
        if o.type.HasField("tensor_type"):
            o.type.tensor_type.ClearField("shape")
    return m.SerializeToString(), feeds


def op(kind: str, *operands: Any, outs: int = 1, opset: int = 20, domain: str = "", **attributes: Any) -> Case:
    names = ["" if v is None else f"x{i}" for i, v in enumerate(operands)]
    outputs = [f"y{i}" for i in range(outs)]
    return graph(
        [node(kind, names, outputs, domain=domain, **attributes)],
        {k: v for k, v in zip(names, operands, strict=True) if k},
        outputs,
        opset,
    )


def rnn(kind: str, steps: int, batch: int, size: int, hidden: int, directions: int = 1, **attributes: Any) -> Case:
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * hidden
    return op(
        kind,
        normal(steps, batch, size),
        Constant(normal(directions, gates, size) * 0.05),
        Constant(normal(directions, gates, hidden) * 0.05),
        Constant(normal(directions, 2 * gates) * 0.05),
        hidden_size=hidden,
        direction="bidirectional" if directions == 2 else "forward",
        **attributes,
    )


def boxes(count: int, side: int = 640) -> Array:
    corner = uniform(count, 2) * side
    return np.concatenate([corner, corner + 20 + uniform(count, 2) * 100], 1)


def nms(count: int, classes: int, keep: int, threshold: float) -> Case:
    scores = (rng.permutation(classes * count).reshape(1, classes, count) / (classes * count)).astype(np.float32)
    return op(
        "NonMaxSuppression",
        boxes(count)[None],
        scores,
        Constant(i64(keep)),
        Constant(f32(0.5)),
        Constant(f32(threshold)),
    )


def loop(trips: int, kind: str) -> Case:
    carried = {
        "add": [node("Add", ["s", "x"], ["t"])],
        "scan": [node("Add", ["s", "x"], ["t"]), node("Neg", ["t"], ["row"])],
        "concat": [node("Concat", ["s", "x"], ["t"], axis=0)],
    }[kind]
    body = helper.make_graph(
        [node("Identity", ["c"], ["d"]), *carried],
        "body",
        [info("i", TensorProto.INT64, []), info("c", TensorProto.BOOL, []), info("s", TensorProto.FLOAT, [None])],
        [info("d", TensorProto.BOOL, []), info("t", TensorProto.FLOAT, [None])]
        + [info("row", TensorProto.FLOAT, [None])] * (kind == "scan"),
    )
    outputs = ["y", "rows"][: 1 + (kind == "scan")]
    return graph(
        [node("Loop", ["n", "go", "x"], outputs, body=body)],
        {"n": np.array(trips), "go": Constant(True), "x": normal(4 if kind == "concat" else 64)},
        outputs,
    )


def sequence_loop(trips: int) -> Case:
    sequence = partial(helper.make_tensor_sequence_value_info, elem_type=TensorProto.FLOAT, shape=None)
    body = helper.make_graph(
        [node("Identity", ["c"], ["d"]), node("Neg", ["x"], ["e"]), node("SequenceInsert", ["s", "e"], ["t"])],
        "body",
        [info("i", TensorProto.INT64, []), info("c", TensorProto.BOOL, []), sequence("s")],
        [info("d", TensorProto.BOOL, []), sequence("t")],
    )
    return graph(
        [
            node("SequenceEmpty", [], ["s0"]),
            node("Loop", ["n", "go", "s0"], ["all"], body=body),
            node("ConcatFromSequence", ["all"], ["y"], axis=0),
        ],
        {"n": np.array(trips), "go": Constant(True), "x": normal(64)},
    )


def scatter_loop(trips: int) -> Case:
    body = helper.make_graph(
        [
            node("Identity", ["c"], ["d"]),
            node("Reshape", ["i", "shape"], ["at"]),
            node("ScatterND", ["s", "at", "x"], ["t"]),
        ],
        "body",
        [info("i", TensorProto.INT64, []), info("c", TensorProto.BOOL, []), info("s", TensorProto.FLOAT, [trips, 64])],
        [info("d", TensorProto.BOOL, []), info("t", TensorProto.FLOAT, [trips, 64])],
    )
    return graph(
        [node("Loop", ["n", "go", "table"], ["y"], body=body)],
        {
            "n": np.array(trips),
            "go": Constant(True),
            "x": normal(1, 64),
            "table": normal(trips, 64),
            "shape": Constant(i64(1, 1)),
        },
    )


def scan(steps: int) -> Case:
    body = helper.make_graph(
        [node("Mul", ["s", "k"], ["p"]), node("Add", ["p", "e"], ["t"]), node("Identity", ["t"], ["o"])],
        "body",
        [info("s", TensorProto.FLOAT, [64]), info("e", TensorProto.FLOAT, [64])],
        [info("t", TensorProto.FLOAT, [64]), info("o", TensorProto.FLOAT, [64])],
    )
    return graph(
        [node("Scan", ["s0", "x"], ["last", "y"], body=body, num_scan_inputs=1)],
        {"s0": normal(64), "x": normal(steps, 64), "k": Constant(np.float32(0.9))},
        ["last", "y"],
    )


def resize(x: Array, scales: list[float], **attributes: Any) -> Case:
    return op("Resize", x, None, Constant(f32(*scales)), **attributes)


def distinct(*shape: int) -> Array:
    return rng.permutation(int(np.prod(shape))).reshape(shape).astype(np.float32)


def scatter_points() -> Case:
    points = np.argwhere(uniform(512, 512) > 0.5)
    return op("ScatterND", normal(512, 512), points, normal(len(points)))
