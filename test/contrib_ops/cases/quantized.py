"""Operators on quantised tensors."""

import itertools
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from case import Case, Operand, Weight, floats, int32, integers, positive


def random_bytes(*shape: int, dtype: Any = np.uint8) -> Any:
    """Seven bits of range where signed, since ONNX Runtime's products saturate on some processors."""
    return integers(-64, 64, *shape, dtype=dtype) if dtype == np.int8 else integers(0, 256, *shape, dtype=dtype)


def matmul_nbits() -> Iterator[Case]:
    columns, block = 5, 16

    def case(name: str, bits: int, depth: int, *rest: Operand, fed: bool = False) -> Case:
        blocks = -(-depth // block)
        stored = [random_bytes(columns, blocks, block * bits // 8), positive(columns, blocks)]
        operands = [floats(2, 3, depth), *(x if fed else Weight(x) for x in stored), *rest]
        return Case(name, "MatMulNBits", operands, {"K": depth, "N": columns, "bits": bits, "block_size": block})

    for bits in (2, 4, 8):
        yield case(f"bits{bits}", bits, 32)
        zero_points = Weight(random_bytes(columns, -(-3 * bits // 8)))
        yield case(f"bits{bits}_ragged", bits, 40, zero_points, None, Weight(floats(columns)))
    yield case("bits4", 4, 32).half()
    yield case("float_zero_points", 4, 32, Weight(8 + floats(columns, 2)))
    yield case("block_indices", 4, 32, None, Weight(integers(0, 2, 32)))
    yield case("fed_weights", 4, 40, random_bytes(columns, 2), fed=True)


def matmul_bnb4() -> Iterator[Case]:
    def case(name: str, kind: int, depth: int, columns: int, fed: bool = False, **attributes: int) -> Case:
        count = depth * columns
        stored = [random_bytes(-(-count // 2)), 8 * positive(-(-count // 16))]
        rows = depth if attributes.get("transB", 1) else columns
        operands = [floats(2, 3, rows), *(x if fed else Weight(x) for x in stored)]
        attributes |= {"K": depth, "N": columns, "block_size": 16, "quant_type": kind}
        return Case(name, "MatMulBnb4", operands, attributes)

    for kind, name in enumerate(("fp4", "nf4")):
        yield case(name, kind, 32, 6)
        yield case(f"{name}_ragged", kind, 21, 5)
    yield case("nf4", 1, 32, 6).half()
    yield case("fed_weights", 1, 21, 5, fed=True)
    # ONNX Runtime's CPU kernel misreads the weights for transB=0, so they are taken from a transposed node.
    backward = case("untransposed", 1, 16, 6, transB=0)
    identity: list[Operand] = [np.eye(16, dtype=np.float32), *backward.operands[1:]]
    weights = Case("weights", backward.op, identity, backward.attributes | {"transB": 1}).results()[0]
    backward.expected = [backward.feeds()["x0"] @ weights.T]
    yield backward


def gather_block_quantized() -> Iterator[Case]:
    op, indices = "GatherBlockQuantized", np.array([[0, -1], [2, 1]])
    for bits, zero_points in itertools.product((4, 8), (0, 1)):
        operands: list[Operand] = [Weight(random_bytes(3, 4 * bits)), indices, Weight(positive(3, 2))]
        operands += [Weight(random_bytes(3, bits // 4))] * zero_points
        yield Case(f"bytes{bits}_zero{zero_points}", op, operands, {"bits": bits, "block_size": 16})

    for (dtype, low), gather_axis in itertools.product(((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)), (0, 1)):
        data, zeros = (Weight(integers(low, low + 16, 3, count).astype(dtype)) for count in (20, 2))
        operands = [data, indices.astype(np.int32), Weight(positive(3, 2)), *[zeros] * gather_axis]
        attributes = {"block_size": 16, "gather_axis": gather_axis}
        yield Case(f"{np.dtype(dtype).name}_axis{gather_axis}", op, operands, attributes)
    operands = [Weight(integers(0, 16, 20, 4).astype(ml_dtypes.uint4)), indices, Weight(positive(2, 4))]
    yield Case("blocks_first", op, operands, {"block_size": 16, "gather_axis": 1, "quantize_axis": 0})


def integer_products() -> Iterator[Case]:
    for dtype, per_column in itertools.product((np.uint8, np.int8), (0, 1)):
        name = f"{np.dtype(dtype).name}_columns{per_column}"
        shape = [5] * per_column
        weight, scale = Weight(random_bytes(8, 5, dtype=dtype)), Weight(positive(*shape))
        zero, bias = Weight(random_bytes(*shape, dtype=dtype)), Weight(floats(5))
        yield Case(name, "DynamicQuantizeMatMul", [floats(2, 3, 8), weight, scale, *[zero, bias] * per_column])
        operands: list[Operand] = [random_bytes(2, 3, 8), weight, positive(), scale]
        yield Case(name, "MatMulIntegerToFloat", operands + [random_bytes(), zero, bias] * per_column)
    signed: list[Operand] = [random_bytes(3, 8, dtype=np.int8), random_bytes(8, 5, dtype=np.int8)]
    yield Case("signed", "MatMulIntegerToFloat", [*signed, positive(), positive()])


def quantized_attention() -> Iterator[Case]:
    x, bias = random_bytes(2, 3, 8), Weight(floats(24))
    input_scale, input_zero = np.array(1 / 128, np.float32), np.array(128, np.uint8)
    operands: list[Operand] = [x, Weight(random_bytes(8, 24)), bias, input_scale, Weight(input_scale)]
    yield Case("mask", "QAttention", [*operands, int32(3, 2), input_zero, Weight(input_zero)], {"num_heads": 2})
    operands = [x, Weight(random_bytes(8, 24, dtype=np.int8)), bias, input_scale, Weight(positive(24) / 2), None]
    operands += [input_zero, None, floats(2, 2, 2, 2, 4)]
    yield Case("past", "QAttention", operands, {"num_heads": 2, "unidirectional": 1}, outputs=(0, 1))


def quantized_embedding() -> Iterator[Case]:
    for dtype, segments in ((np.uint8, True), (np.int8, False)):
        shapes = [(7, 8), (5, 8), (2, 8) if segments else None, (8,), (8,)]
        operands: list[Operand] = [integers(0, 7, 2, 3), integers(0, 2, 2, 3) if segments else None]
        operands += [Weight(random_bytes(*shape, dtype=dtype)) if shape else None for shape in shapes]
        operands += [int32([1, 1, 1], [1, 1, 0])]
        operands += [Weight(positive()) if shape else None for shape in shapes]
        operands += [Weight(random_bytes(dtype=dtype)) if shape else None for shape in shapes]
        yield Case(np.dtype(dtype).name, "QEmbedLayerNormalization", operands, outputs=(0, 1))


def quantized_layers() -> Iterator[Case]:
    # Scales with no simple ratio keep results away from ties, which kernels round differently.
    def scaled(scale: float, zero: int, dtype: Any = np.uint8) -> list[Operand]:
        return [Weight(np.array(scale, np.float32)), Weight(np.array(zero, dtype))]

    for dtype, zero in ((np.uint8, 120), (np.int8, -3)):
        name, shape = np.dtype(dtype).name, (2, 2, 3, 4)
        a: list[Operand] = [random_bytes(*shape, dtype=dtype), *scaled(0.02113, zero, dtype)]
        b: list[Operand] = [random_bytes(*shape, dtype=dtype), *scaled(0.01371, zero + 5, dtype)]
        result = scaled(0.02719, zero - 4, dtype)
        yield Case(name, "QLinearAdd", [*a, *b, *result])
        yield Case(name, "QLinearMul", [*a, random_bytes(4, dtype=dtype), *b[1:], *result])
        yield Case(name, "QLinearWhere", [integers(0, 2, 4, dtype=bool), *a, *b, *result])
        yield Case(name, "QLinearConcat", [*result, *a, *b], {"axis": 2})
        yield Case(name, "QLinearSigmoid", [*a, *result])
        yield Case(name, "QLinearLeakyRelu", [*a, *result], {"alpha": 0.3})
        for opset in (11, 13):
            shares = scaled(1 / 256, np.iinfo(dtype).min, dtype)
            yield Case(f"{name}_opset{opset}", "QLinearSoftmax", [*a, *shares], {"axis": 2, "opset": opset})
        for last in (0, 1):
            window = {"channels_last": last, "kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}
            yield Case(f"{name}_last{last}", "QLinearAveragePool", [*a, *result], window)
            yield Case(f"{name}_last{last}", "QLinearGlobalAveragePool", [*a, *result], {"channels_last": last})
        mean = Case(name, "QLinearGlobalAveragePool", [*a, *result]).results()
        yield Case(name, "QLinearReduceMean", [*a, *result], {"axes": [2, 3], "keepdims": 1}, expected=mean)

    x: list[Operand] = [random_bytes(3, 8), *scaled(0.02113, 120)]
    weight: list[Operand] = [
        Weight(random_bytes(5, 8, dtype=np.int8)),
        Weight(positive(5)),
        Weight(np.zeros(5, np.int8)),
    ]
    addend = Weight(integers(-999, 999, 5))
    yield Case("float", "QGemm", [*x, *weight, addend], {"transB": 1, "alpha": 0.5})
    yield Case("bytes", "QGemm", [*x, *weight, addend, *scaled(0.0931, 128)], {"transB": 1})
    yield Case("swapped", "QGemm", [*x, random_bytes(3, 5), *scaled(0.01371, 131)], {"transA": 1})
    x[0], weight[0] = random_bytes(1, 3, 4, 2), Weight(random_bytes(5, 2, 2, 2, dtype=np.int8))
    yield Case("last", "QLinearConv", [*x, *weight, *scaled(0.0931, 128), addend], {"channels_last": 1})
    yield Case("wide", "QuantizeLinear", [floats(2, 3), *scaled(0.000137, 9, np.int16)])
    yield Case("wide", "DequantizeLinear", [integers(0, 60000, 2, 3, dtype=np.uint16), *scaled(0.000137, 9, np.uint16)])


FAMILIES = [
    matmul_nbits,
    matmul_bnb4,
    gather_block_quantized,
    integer_products,
    quantized_attention,
    quantized_embedding,
    quantized_layers,
]
