"""The operators in cuBLASLt's orders. ONNX Runtime runs them only on CUDA, so formulas give every result."""

from collections.abc import Iterator

import numpy as np
from case import Array, Case, Operand, Weight, floats, int32, integers
from formulas import attend, causal, gelu, hide, merge_heads, split_heads

COL, ROW, COL32, COL4_4R2_8C, COL32_2R_4R4 = range(5)
HEADS, WIDTH = 2, 32


def offset(order: int, row: Array, column: Array, rows: int, columns: int) -> Array:
    """Where an element lies, by the description of cublasLtOrder_t."""
    if order in (ROW, COL):
        return row * columns + column if order == ROW else column * rows + row
    group, c = column // 32 * 32 * rows, column % 32
    if order == COL32:
        return group + row * 32 + c
    if order == COL4_4R2_8C:
        return group + row // 8 * 256 + row % 2 * 128 + c // 4 * 16 + row % 8 // 2 * 4 + c % 4
    r = row % 32
    return group + row // 32 * 1024 + ((r % 8 // 2 * 4 + r // 8) * 2 + r % 2) * 32 + c


def stored(x: Array, order: int) -> Array:
    rows, columns = x.shape[-2:]
    row, column = np.indices((rows, columns))
    memory = np.empty_like(x).reshape(-1, rows * columns).copy()
    memory[:, offset(order, row, column, rows, columns).ravel()] = x.reshape(memory.shape)
    return memory.reshape(x.shape)


def weight(x: Array, order: int) -> Weight:
    return Weight(stored(x, order) if order == COL else stored(x.swapaxes(-1, -2), order).reshape(x.shape))


def scale(exponent: int) -> Weight:
    """A power of two, by which products stay exact, so that ties fall alike in any precision."""
    return Weight(np.array(2.0**exponent, np.float32))


def levels(*shape: int) -> Array:
    return integers(-8, 8, *shape, dtype=np.int8) * 16


def quantize(x: Array, exponent: int) -> Array:
    return np.asarray(np.clip(np.rint(x / 2.0**exponent), -128, 127), np.int8)


def real(x: Array, exponent: int) -> Array:
    return x.astype(np.float64) * 2.0**exponent


def rounded(x: Array, exponent: int) -> Array:
    return real(quantize(x, exponent), exponent)


def conversions() -> Iterator[Case]:
    x = floats(2, 64, 64, scale=9)
    y = quantize(x, -4)
    for order in range(5):
        orders = {"order_input": ROW, "order_output": order}
        yield Case(f"to_{order}", "QuantizeWithOrder", [x, scale(-4)], orders, expected=[stored(y, order)])
        orders = {"order_input": order, "order_output": ROW, "to": 1}
        yield Case(f"of_{order}", "DequantizeWithOrder", [stored(y, order), scale(-4)], orders, expected=[real(y, -4)])
    orders = {"order_input": ROW, "order_output": COL32}
    yield Case("vector", "QuantizeWithOrder", [x[0, 0].astype(np.float16), scale(-4)], orders, expected=[y[0, 0]])
    orders = {"order_input": COL32, "order_output": COL, "to": 10}
    halves = stored(real(y[0, :3], -4).astype(np.float16), COL)
    yield Case("fp16", "DequantizeWithOrder", [stored(y[0, :3], COL32), scale(-4)], orders, expected=[halves])


def ordered_layers() -> Iterator[Case]:
    every = np.arange(-128, 128, dtype=np.int8)
    yield Case("plain", "QOrderedGelu", [every, scale(-5), scale(-6)], expected=[quantize(gelu(real(every, -5)), -6)])

    x, gamma, beta = levels(2, 3, 64), floats(64), floats(64)
    centred = real(x, -5) - real(x, -5).mean(2, keepdims=True)
    y = centred / np.sqrt((centred**2).mean(2, keepdims=True) + 1e-5) * gamma
    operands: list[Operand] = [x, scale(-5), Weight(gamma), None, scale(-6)]
    yield Case("rows", "QOrderedLayerNormalization", operands, expected=[quantize(y, -6)])
    operands = [stored(x, COL32), scale(-5), *(Weight(v.astype(np.float16)) for v in (gamma, beta)), scale(-6)]
    expected = [stored(quantize(y + beta, -6), COL32)]
    yield Case("col32", "QOrderedLayerNormalization", operands, {"order_X": COL32, "order_Y": COL32}, expected=expected)


def ordered_products() -> Iterator[Case]:
    a, b, c, bias = levels(2, 3, 32), levels(32, 64), levels(3, 64), floats(64)
    per_column = (2.0 ** integers(-8, -5, 64)).astype(np.float32)
    y = real(a, -7) @ b * per_column + bias + real(c, -6)
    operands: list[Operand] = [a, scale(-7), weight(b, COL), Weight(per_column), scale(-4), Weight(bias), c, scale(-6)]
    orders = {"order_A": ROW, "order_B": COL, "order_Y": ROW}
    yield Case("rows", "QOrderedMatMul", operands, orders, expected=[quantize(y, -4)])

    batched = levels(2, 32, 8)
    operands = [a, scale(-7), stored(batched, COL), scale(-7), scale(-4)]
    yield Case("batched", "QOrderedMatMul", operands, orders, expected=[quantize(real(a, -7) @ real(batched, -7), -4)])

    expected = [stored(quantize(real(a, -7) @ real(b, -7) + real(c, -6), -4), COL32)]
    for order in (COL4_4R2_8C, COL32_2R_4R4):
        operands = [stored(a, COL32), scale(-7), weight(b, order), scale(-7), scale(-4), None]
        operands += [stored(c, COL32), scale(-6)]
        orders = {"order_A": COL32, "order_B": order, "order_Y": COL32}
        yield Case(f"tiles_{order}", "QOrderedMatMul", operands, orders, expected=expected)


def ordered_attention() -> Iterator[Case]:
    length = 5
    x, weights, biases = levels(2, length, 16), levels(3, 16, WIDTH), floats(3, WIDTH)
    steps = (-5, -4, -6)
    q, k, v = (
        split_heads(rounded(real(x, -7) @ real(w, -7) + bias, step), HEADS)
        for w, bias, step in zip(weights, biases, steps, strict=True)
    )
    projections: list[Operand] = [x, scale(-7), *map(scale, steps), *(weight(w, COL) for w in weights)]
    projections += [scale(-7), scale(-7), Weight(np.full(WIDTH, 2.0**-7, np.float32)), *map(Weight, biases)]
    attributes = {"num_heads": HEADS, "order_input": ROW, "order_weight": COL, "order_output": ROW}
    ends = int32(5, 3)
    visible = np.arange(length) < ends[:, None]

    def result(bias: Array) -> list[Array]:
        powers = np.exp(rounded(q @ k.swapaxes(2, 3), -2) / np.sqrt(WIDTH // HEADS) + bias)
        return [quantize(merge_heads(rounded(powers / powers.sum(3, keepdims=True), -7) @ v), -6)]

    operands = [*projections, scale(-2), scale(-7), scale(-6)]
    padding = hide(visible[:, None, None])
    sizes = {**attributes, "qkv_hidden_sizes": [WIDTH] * 3}
    yield Case("mask", "QOrderedAttention", [*operands, visible.astype(np.int32)], sizes, expected=result(padding))
    added = floats(1, HEADS, length, length)
    expected = result(padding + causal(length, length) + added)
    one_way = {**attributes, "unidirectional": 1}
    yield Case("causal", "QOrderedAttention", [*operands, ends, None, added], one_way, expected=expected)
    operands = [*projections, None, None, scale(-6)]
    yield Case("unrounded", "QOrderedAttention", operands, attributes, expected=[quantize(attend(q, k, v), -6)])


def ordered_longformer() -> Iterator[Case]:
    length, window = 8, 2
    x, weights, biases = levels(2, length, WIDTH), levels(2, WIDTH, 3 * WIDTH), floats(2, 3 * WIDTH, scale=16)
    mask = np.where(np.arange(length) < [[8], [6]], 0, -10000).astype(np.float16)
    is_global = int32([1, 0, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 1, 0, 0, 0])

    def attention(index: int, step: int, bias: Array) -> Array:
        packed = rounded(real(x, -7) @ real(weights[index], -8) + real(biases[index], step), step)
        q, k, v = (split_heads(part, HEADS) for part in np.split(packed, 3, -1))
        return attend(q, k, v, bias)

    near = abs(np.arange(length) - np.arange(length)[:, None]) <= window
    padding = mask[:, None, None].astype(np.float64)
    local = attention(0, -5, padding + hide(near | (is_global[:, None, None] == 1)))
    y = np.where(is_global[:, :, None], attention(1, -4, padding), local) * (mask == 0)[:, :, None]

    operands: list[Operand] = [x, scale(-7), weight(weights[0], COL), scale(-8), Weight(biases[0]), scale(3), scale(-5)]
    operands += [mask, weight(weights[1], COL), scale(-8), Weight(biases[1]), scale(-4), is_global, scale(-6)]
    attributes = {"num_heads": HEADS, "window": window, "order_input": ROW, "order_output": ROW}
    attributes |= {"order_weight": COL, "order_global_weight": COL}
    yield Case("plain", "QOrderedLongformerAttention", operands, attributes, expected=[quantize(y, -6)])


FAMILIES = [conversions, ordered_layers, ordered_products, ordered_attention, ordered_longformer]
