"""Operators on tensors, matrices, images and tokens, and the experimental ones of the default domain."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from case import Case, Operand, Weight, floats, int32, integers, rng


def int64(*values: Any) -> Any:
    return np.array(values, np.int64)


def movement() -> Iterator[Case]:
    x = floats(2, 5, 4)
    yield Case("stored", "ExpandDims", [x, Weight(np.array(-1, np.int32))])
    yield Case("fed", "ExpandDims", [x, np.array(1, np.int32)])
    for dtype in (np.int32, np.int64):
        yield Case(np.dtype(dtype).name, "GatherND", [x, Weight(integers(0, 2, 3, 2, dtype=dtype))])
    pads = int64(0, 2, 1, 1, -1, 2)
    yield Case("constant", "Pad", [x, Weight(pads[None]), floats(1)])
    for mode in ("reflect", "edge"):
        yield Case(mode, "Pad", [x, pads], {"mode": mode})
    yield Case("upper", "Trilu", [x])
    yield Case("lower", "Trilu", [x, np.array(-1)], {"upper": 0})
    yield Case("last", "UnfoldTensor", [x], {"size": 2})
    yield Case("strided", "UnfoldTensor", [x], {"dim": 1, "size": 2, "step": 2})
    yield Case("plain", "Unique", [integers(-3, 3, 12).astype(np.float32)], outputs=(0, 1, 2))
    yield Case("integers", "Range", [int32(2), int32(7)])
    yield Case("floats", "Range", [np.array(value, np.float32) for value in (3, -1, -0.75)])


def matrices() -> Iterator[Case]:
    for dtype, metric in itertools.product((np.float32, np.float64), ("sqeuclidean", "euclidean")):
        points = floats(5, 4).astype(dtype)
        queries = np.concatenate([floats(2, 4), points[:1]]).astype(dtype)
        yield Case(f"{np.dtype(dtype).name}_{metric}", "CDist", [queries, Weight(points)], {"metric": metric})
    # The large entries are off the diagonal, so rows must be swapped.
    x = floats(2, 3, 4, 4, scale=0.5) + 2 * np.eye(4, dtype=np.float32)[::-1]
    yield from (batch := Case("batch", "Inverse", [x]), batch.half())
    yield Case("float64", "Inverse", [x[0, 0].astype(np.float64)])
    yield Case("plain", "TransposeMatMul", [floats(2, 4, 3), floats(5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5})
    factors: list[Operand] = [integers(-9999, 9999, *shape, dtype=np.int16) for shape in ((2, 3, 4), (4, 5))]
    yield Case("plain", "MatMulInteger16", factors)
    for name in ("ScaledTanh", "ParametricSoftplus"):
        attributes = {"activation": name, "activation_alpha": 1.5, "activation_beta": 0.7}
        yield Case(name, "FusedGemm", [floats(2, 3), Weight(floats(3, 4))], attributes)


def images() -> Iterator[Case]:
    x = floats(2, 3, 6, 8)
    boxes = np.concatenate([[[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3]], rng.uniform(-0.3, 1.3, (4, 4))]).astype(np.float32)
    regions: list[Operand] = [x, boxes, int32(1, 0, 1, 1, 0, 0)]
    yield Case("bilinear", "CropAndResize", [*regions, Weight(int32(4, 3))], {"extrapolation_value": 2.5})
    yield Case("nearest", "CropAndResize", [*regions, int32(3, 5)], {"mode": "nearest"})
    yield Case("one_row", "CropAndResize", [*regions, Weight(int32(1, 2))])
    yield Case("no_boxes", "CropAndResize", [x, boxes[:0], int32(), Weight(int32(2, 2))])

    grid = rng.uniform(-1.2, 1.2, (2, 3, 4, 2)).astype(np.float32)
    yield Case("bilinear", "GridSample", [x, grid])
    yield Case("nearest", "GridSample", [x, grid], {"mode": "nearest", "padding_mode": "border"})
    yield Case("bicubic", "GridSample", [x, grid], {"mode": "bicubic", "align_corners": 1})

    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1]}
    for dtype in (np.int8, np.uint8):
        image = integers(0, 256, 2, 5, 6, 3).astype(dtype)
        yield Case(np.dtype(dtype).name, "NhwcMaxPool", [image], {**window, "ceil_mode": 1})
    mask = (np.arange(8) < integers(1, 9, 1, 1, 6, 1)).astype(np.int32)
    yield Case("plain", "MaxpoolWithMask", [x, mask], window)

    op, filters = "ConvTransposeWithDynamicPads", Weight(floats(3, 2, 3, 3))
    attributes = {"strides": [2, 2], "output_padding": [1, 0]}
    yield Case("fed", op, [x, filters, int64(1, 0, 2, 1), Weight(floats(2))], attributes)
    yield Case("stored", op, [x, filters, Weight(int64(1, 1, 1, 1))], {"group": 3})


def tokens() -> Iterator[Case]:
    for dtype in (np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64):
        yield Case(np.dtype(dtype).name, "MurmurHash3", [integers(-99, 99, 2, 3).astype(dtype)], {"seed": 42})
    words = np.array(["", "a", "ab", "abc", "abcd", "größer als"], object)
    yield Case("strings", "MurmurHash3", [words], {"positive": 0, "seed": -7})

    for size in (1, 2, 3, 9, 12):
        ids = integers(0, 2 if size > 1 else 5, 4, 9, dtype=np.int64)
        yield Case(f"size{size}", "NGramRepeatBlock", [ids, floats(4, 6)], {"ngram_size": size})

    characters = int32([1, 2, 3, 4, 5], [4, 0, 0, 0, 0], [0, 0, 0, 0, 0], [2, 5, 1, 0, 0])
    weights = [Weight(floats(*shape)) for shape in ((4, 1, 2, 3), (4,), (6, 3))]
    embedding = Case("plain", "WordConvEmbedding", [characters, *weights])
    embedding.expected = embedding.results()
    embedding.expected[0][2] = 0  # ONNX Runtime leaves an empty word's row unwritten.
    yield embedding

    yield Case("matrix", "DynamicTimeWarping", [floats(5, 9)])
    yield Case("ties", "DynamicTimeWarping", [integers(0, 2, 1, 7, 6).astype(np.float32)])

    op, source = "BifurcationDetector", int64(1, 5, 3, 4, 5, 3, 7, 8)
    yield Case("first_step", op, [source, int64(2), int64(0)], outputs=(0, 1))
    yield Case("departs", op, [source, int64(2), int64(1), int64(5, 3, 7, 5, 3, 7, 8, 9)], outputs=(0, 1))
    yield Case("follows", op, [source, int64(2), int64(6), int64(7, 8, 1)], outputs=(0, 1))
    for longest in (2, 3):
        attributes = {"max_ngram_size": longest}
        yield Case(f"repeats{longest}", op, [source, int64(4, 5, 3), int64(0)], attributes, outputs=(0, 1))


def experimental() -> Iterator[Case]:
    x = floats(2, 3, 5, 6)

    def case(name: str, op: str, *rest: Operand, **attributes: Any) -> Case:
        return Case(name, op, [x, *rest], attributes, domain="", opset=8)

    for op in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield case("plain", op, alpha=1.5, beta=-0.7)
    yield case("plain", "Scale", scale=0.3)
    yield case("plain", "ThresholdedRelu", alpha=0.25)
    yield case("plain", "ImageScaler", scale=0.5, bias=[1.0, -2.0, 3.0])
    yield case("border", "Crop", border=[1, 2, 3, 0])
    yield case("size", "Crop", border=[2, 1, 0, 0], scale=[2, 3])
    yield case("axes", "DynamicSlice", int32(1, -4), int32(99, -1), Weight(int32(3, 2)))
    yield case("leading", "DynamicSlice", Weight(int64(1, 0)), Weight(int64(2, 2)))
    for across, variance in itertools.product((0, 1), (0, 1)):
        flags = {"across_channels": across, "normalize_variance": variance}
        yield case(f"across{across}_variance{variance}", "MeanVarianceNormalization", **flags)
    for op in ("MemcpyFromHost", "MemcpyToHost"):
        yield case("plain", op)


FAMILIES = [movement, matrices, images, tokens, experimental]
