"""Mixtures of experts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from case import Array, Case, Operand, Weight, floats, integers, positive
from formulas import sigmoid
from onnx import TensorProto, helper

EXPERTS, HIDDEN, INNER = 3, 32, 16
ROWS = (2, 3)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.75}


def pack(levels: Array, bits: int) -> Array:
    """Along the last axis, lowest bits first."""
    per_byte = 8 // bits
    padded = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % per_byte)])
    shifted = padded.reshape(*levels.shape[:-1], -1, per_byte) << (bits * np.arange(per_byte))
    return np.asarray(shifted.sum(-1), np.uint8)


def draw_levels(bits: int, columns: int, depth: int) -> Array:
    """They repeat with a prime period, which compresses well and hides no mistake in a layout."""
    return np.resize(integers(0, 2**bits, 251), (EXPERTS, columns, depth))


@dataclass
class Layer:
    weights: Array  # [experts, columns, depth], dequantised.
    stored: Array
    bias: Array | None
    scales: Array | None = None
    zero_points: Array | None = None

    def __call__(self, x: Array) -> Array:
        """Takes and gives [rows, experts, channels]."""
        return np.asarray(np.einsum("rek,enk->ren", x, self.weights) + (0 if self.bias is None else self.bias))


def float_layer(columns: int, depth: int, biased: bool = True) -> Layer:
    weights = floats(EXPERTS, columns, depth, scale=0.5)
    return Layer(weights, weights, floats(EXPERTS, columns) if biased else None)


def integer_layer(columns: int, depth: int, bits: int = 4, block: int = 0, asymmetric: bool = False) -> Layer:
    levels = draw_levels(bits, columns, depth)
    shape = (EXPERTS, columns, -(-depth // block)) if block else (EXPERTS, columns)
    scales = positive(*shape) * np.float32(16 / 2**bits)
    zeros = integers(0, 2**bits, *shape) if asymmetric else np.full(shape, 2**bits // 2)
    factors, offsets = (np.repeat(x.reshape(*shape[:2], -1), block or depth, 2)[..., :depth] for x in (scales, zeros))
    zero_points = pack(zeros, bits) if asymmetric else None
    return Layer((levels - offsets) * factors, pack(levels, bits), floats(EXPERTS, columns), scales, zero_points)


def softmax(x: Array) -> Array:
    return np.asarray(np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def top_two(logits: Array) -> Array:
    return softmax(np.where(logits >= np.sort(logits)[:, -2:-1], logits, -np.inf))


def sparse_mixer(logits: Array) -> Array:
    shares = np.zeros_like(logits)
    for _ in range(2):
        best = logits.max(1, keepdims=True)
        near = np.where(best - logits > 0.02 * np.maximum(abs(logits), best), -np.inf, logits)
        shares += softmax(near) * (logits == best)
        logits = np.where(logits == best, -np.inf, logits)
    return shares


def mixture(
    name: str,
    layers: list[Layer],
    formula: Callable[..., Array] | None = None,
    route: Callable[[Array], Array] = top_two,
    extra: dict[int, Operand] | None = None,
    **attributes: Any,
) -> Case:
    """`formula` takes the results of fc1 and fc3. Without it, ONNX Runtime gives the outputs."""
    x = floats(*ROWS, layers[0].weights.shape[2])
    # Some logits lie close together, but no two are equal.
    logits = floats(np.prod(ROWS), EXPERTS, scale=0.25) + np.float32(2) + np.arange(EXPERTS, dtype=np.float32) / 256
    quantized = layers[0].scales is not None
    stored: list[Array | None] = []
    for layer in layers:
        stored += [layer.stored, layer.scales, layer.bias] if quantized else [layer.stored, layer.bias]
    if quantized:
        stored += [None] * (9 - len(stored)) + [layer.zero_points for layer in layers]
    operands: list[Operand] = [x, logits, *(None if w is None else Weight(w) for w in stored)]
    for index, operand in (extra or {}).items():
        operands += [None] * (index - len(operands)) + [operand]
    expected = None
    if formula is not None:
        rows = np.repeat(x.reshape(-1, 1, x.shape[2]).astype(np.float64), EXPERTS, 1)
        results = layers[1](formula(*(layer(rows) for layer in layers[::2])))
        expected = [(results * route(logits.astype(np.float64))[..., None]).sum(1).reshape(x.shape)]
        attributes["normalize_routing_weights"] = 1
    return Case(name, "QMoE" if quantized else "MoE", operands, {"k": 2, **attributes}, expected=expected)


def silu_gate(gate: Array, value: Array) -> Array:
    return np.asarray(gate * sigmoid(gate) * value)


def interleaved(x: Array) -> Array:
    return silu_gate(x[..., ::2], x[..., 1::2])


def float_experts() -> Iterator[Case]:
    hidden, inner = 6, 5
    plain = [float_layer(inner, hidden), float_layer(hidden, inner, biased=False)]
    fused = [float_layer(2 * inner, hidden), float_layer(hidden, inner)]
    for activation in ("relu", "gelu", "silu", "identity"):
        yield mixture(activation, plain, activation_type=activation)
    clamped = mixture("clamped", fused, normalize_routing_weights=1, **CLAMPED)
    yield from (clamped, clamped.half())
    tied = mixture("tied", plain, k=1)
    tied.operands = [floats(4, hidden), np.ones((4, EXPERTS), np.float32), *tied.operands[2:]]
    yield tied
    swapped = [Layer(x.weights, x.stored.reshape(EXPERTS, x.stored.shape[2], -1), x.bias) for x in plain]
    yield mixture("swapped_axes", swapped)

    def geglu(x: Array) -> Array:
        gate = x[..., ::2]
        return np.asarray(gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * x[..., 1::2])

    yield mixture("geglu", fused, geglu, activation_type="geglu", swiglu_fusion=1)
    yield mixture("halves", fused, lambda x: silu_gate(*np.split(x, 2, 2)), activation_type="swiglu", swiglu_fusion=2)
    yield mixture("fc3", [*plain, float_layer(inner, hidden, biased=False)], silu_gate, activation_type="silu")


def quantized_experts() -> Iterator[Case]:
    def layers(*options: Any, inner: int = INNER) -> list[Layer]:
        return [integer_layer(2 * inner, HIDDEN, *options), integer_layer(HIDDEN, inner, *options)]

    for bits, block, asymmetric in ((4, 0, False), (4, 0, True), (4, 16, True), (2, 16, True), (8, 0, False)):
        attributes = {"expert_weight_bits": bits, **({"block_size": block} if block else {})}
        name = f"int{bits}_block{block}_{'asymmetric' if asymmetric else 'symmetric'}"
        yield mixture(name, layers(bits, block, asymmetric), **attributes, **SWIGLU)
    clamped = mixture("clamped", layers(4, 16, inner=24), block_size=16, **CLAMPED)
    yield from (clamped, clamped.half())
    plain = [integer_layer(10, HIDDEN), integer_layer(HIDDEN, 10)]
    for normalize in (0, 1):
        shares: dict[int, Operand] = {14: positive(np.prod(ROWS), EXPERTS) * 16}
        yield mixture(f"router_weights{normalize}", plain, extra=shares, normalize_routing_weights=normalize)

    # For blocks of 8 bits, ONNX Runtime quantises the activations too.
    mixed = [integer_layer(2 * INNER, HIDDEN, 2, 16), integer_layer(HIDDEN, INNER, 8, 16, asymmetric=True)]
    widths = {"expert_weight_bits": 2, "fc2_expert_weight_bits": 8}
    yield mixture("mixed_widths", mixed, interleaved, block_size=16, **widths, **SWIGLU)
    three = [*plain, integer_layer(10, HIDDEN)]
    yield mixture("sparse_mixer", three, silu_gate, sparse_mixer, activation_type="silu", use_sparse_mixer=1)


def prepack(layer: Layer, bits: int) -> Layer:
    """As CUTLASS stores it for Ampere, in the shape that onnxruntime-genai's builder gives it."""
    experts, columns, depth = layer.weights.shape
    levels = (layer.stored[..., None] >> (bits * np.arange(8 // bits))) & (2**bits - 1)
    # Axes: neighbouring columns, stretches of 64, groups of four words, pairs in a word, words, and the pair.
    levels = levels.reshape(-1, 16 // bits, depth // 64, bits // 2, 16 // bits, 4, 2).transpose(0, 2, 1, 3, 5, 6, 4)
    return Layer(layer.weights, pack(levels.reshape(experts, depth, columns), bits), layer.bias, layer.scales)


def float4_layer(columns: int, depth: int, block: int, scale_type: int, global_scales: Array) -> Layer:
    codes = draw_levels(4, columns, depth)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * np.where(codes < 8, 1, -1)
    scales = 2.0 ** integers(-5, -2, EXPERTS, columns, depth // block)
    weights = values * np.repeat(scales, block, 2) * global_scales[:, None, None]
    stored_scales = scales.astype(helper.tensor_dtype_to_np_dtype(scale_type))
    return Layer(weights, pack(codes.swapaxes(1, 2), 4), None, stored_scales)


def experts_for_cuda() -> Iterator[Case]:
    for bits, block in ((4, 32), (8, 0)):
        layers = [prepack(integer_layer(columns, 64, bits, block), bits) for columns in (128, 64)]
        attributes = {"expert_weight_bits": bits, **({"block_size": block} if block else {})}
        yield mixture(f"prepacked_int{bits}", layers, interleaved, **attributes, **SWIGLU)
    for kind, block, scale_type in (("fp4", 32, TensorProto.FLOAT8E8M0), ("nvfp4", 16, TensorProto.FLOAT8E4M3FN)):
        factors = positive(2, EXPERTS) * 32
        layers = [float4_layer(n, HIDDEN, block, scale_type, f) for n, f in zip((64, HIDDEN), factors, strict=True)]
        extra: dict[int, Operand] = {15: Weight(factors[0]), 16: Weight(factors[1])}
        yield mixture(kind, layers, interleaved, extra=extra, quant_type=kind, block_size=block, **SWIGLU)


FAMILIES = [float_experts, quantized_experts, experts_for_cuda]
