"""One node of the com.microsoft domain, its operands, and the outputs that it must give."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
rng = np.random.default_rng()


def reseed(seed: int) -> None:
    rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def floats(*shape: int, scale: float = 1) -> Array:
    """Coarse values, which compress well and are exact in float16."""
    return (rng.integers(-16, 17, shape) * scale / 16).astype(np.float32)


def positive(*shape: int) -> Array:
    return np.asarray(rng.integers(1, 9, shape) / 256, np.float32)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int32) -> Array:
    return np.asarray(rng.integers(low, high, shape), dtype)


def int32(*values: Any) -> Array:
    return np.array(values, np.int32)


@dataclass
class Weight:
    """An operand that is stored in the model."""

    array: Array


Operand = Array | Weight | None


@dataclass
class Case:
    name: str
    op: str
    operands: Sequence[Operand]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: Sequence[int] = (0,)
    # From a float64 formula. Without it, ONNX Runtime's CPU kernel gives the outputs.
    expected: Sequence[Array] | None = None
    domain: str = "com.microsoft"
    opset: int = 21
    # The most leading axes of an input that the symbolic form leaves free.
    free_axes: int = 8

    def feeds(self) -> dict[str, Array]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def model(self, symbolic: bool) -> onnx.ModelProto:
        """If symbolic, only the last extent of a float input is declared, and no two others are known to be equal."""

        def declare(name: str, x: Array) -> onnx.ValueInfoProto:
            free = min(x.ndim - (x.dtype.kind == "f"), self.free_axes) if symbolic else 0
            shape = [f"{name}_{axis}" if axis < free else extent for axis, extent in enumerate(x.shape)]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        def declare_output(index: int) -> onnx.ValueInfoProto:
            # Nothing else gives the type of this one.
            if (self.op, index) == ("MultiHeadAttention", 3):
                return helper.make_tensor_value_info(f"y{index}", onnx.TensorProto.FLOAT, None)
            return helper.make_empty_tensor_value_info(f"y{index}")

        node = helper.make_node(
            self.op,
            ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)],
            [f"y{i}" if i in self.outputs else "" for i in range(max(self.outputs) + 1)],
            domain=self.domain,
            **self.attributes,
        )
        graph = helper.make_graph(
            [node],
            self.name,
            [declare(name, x) for name, x in self.feeds().items()],
            [declare_output(i) for i in self.outputs],
            [numpy_helper.from_array(x.array, f"x{i}") for i, x in enumerate(self.operands) if isinstance(x, Weight)],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def results(self) -> list[Array]:
        if self.expected is not None:
            first = self.operands[0].array if isinstance(self.operands[0], Weight) else self.operands[0]
            dtype = first.dtype if first is not None and first.dtype.kind == "f" else np.dtype(np.float32)
            return [y.astype(dtype) if y.dtype == np.float64 else y for y in self.expected]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.model(symbolic=False).SerializeToString(), options)
        return list(session.run(None, self.feeds()))

    def half(self) -> "Case":
        """The same node in float16. The float32 node gives its outputs."""

        def narrow(x: Operand) -> Operand:
            if isinstance(x, Weight):
                return Weight(x.array.astype(np.float16)) if x.array.dtype == np.float32 else x
            return x.astype(np.float16) if x is not None and x.dtype == np.float32 else x

        expected = [y.astype(np.float16) if y.dtype == np.float32 else y for y in self.results()]
        operands = [narrow(x) for x in self.operands]
        return Case(f"{self.name}_fp16", self.op, operands, self.attributes, self.outputs, expected, self.domain)
