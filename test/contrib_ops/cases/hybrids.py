"""The layers of hybrid language models, and the rarer operators that onnxruntime-genai's builder writes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from case import Array, Case, Operand, Weight, floats, int32, integers, positive
from formulas import attend, causal, hide, sigmoid, split_heads
from onnx import TensorProto, helper

BOTH = (0, 1)


def windowed(case: Case, window: int, length: int, first_tokens: Callable[[int], Case]) -> Case:
    """ONNX Runtime's CPU kernels have no state_window, so they give the state after each token by itself."""
    y, last = case.results()
    states = [first_tokens(n).results()[1] if n > 0 else 0 * last for n in range(length - window + 1, length + 1)]
    operands = list(case.operands)
    assert isinstance(operands[3], np.ndarray)
    operands[3] = np.stack([*floats(window - 1, *last.shape), operands[3]])
    attributes = {**case.attributes, "state_window": window}
    return Case(f"window{window}", case.op, operands, attributes, BOTH, [y, np.stack(states)])


def causal_conv() -> Iterator[Case]:
    def case(name: str, *operands: Operand, **attributes: Any) -> Case:
        return Case(name, "CausalConvWithState", operands, attributes, BOTH)

    x, past, weight, bias = floats(2, 6, 3), floats(2, 6, 2), Weight(floats(6, 1, 3)), Weight(floats(6))
    prompt = case("prompt", x, weight, bias, past, activation="silu")
    yield from (prompt, prompt.half())
    yield case("step", x[..., :1], weight, None, past)
    yield case("no_past", x, weight)
    yield case("dilated", x, weight, bias, floats(2, 6, 4), dilation=2)
    yield case("fed_weight", x, weight.array, bias, floats(2, 6, 4), dilation=2, activation="swish")
    yield case("one_tap", x, Weight(floats(6, 1, 1)))
    grouped = case("channels_last", floats(2, 3, 2, 3), weight, bias, floats(2, 2, 2, 3), channels_last=1)
    yield grouped
    for window in (2, 5):
        yield windowed(prompt, window, 3, lambda n: replace(prompt, operands=[x[..., :n], weight, bias, past]))

    # What ONNX Runtime has only on a GPU: some of the input's channels, a longer state in its own layout, and a record.
    older, rows = floats(2, 6, 2), x.swapaxes(1, 2)
    wide = np.concatenate([floats(2, 3, 1), rows, floats(2, 3, 2)], 2)
    attributes = {"activation": "silu", "channels_last": 1, "input_channel_offset": 1, "input_channels": 6}
    attributes |= {"state_channels_last": 0, "state_length": 4, "state_update_capacity": 4}
    kept = np.concatenate([older, past, x], 2)
    expected = [prompt.results()[0].swapaxes(1, 2), kept[..., -4:], np.pad(rows, [(0, 0), (0, 1), (0, 0)])]
    yield Case("extended", prompt.op, [wide, weight, bias, kept[..., :4]], attributes, range(3), expected)


def linear_attention() -> Iterator[Case]:
    def case(name: str, queries: int, keys: int, values: int, decays: int = 1, **attributes: Any) -> Case:
        operands = [floats(2, 3, queries * 4), floats(2, 3, keys * 4, scale=0.5), floats(2, 3, values * 3)]
        operands += [floats(2, values, 4, 3), -abs(floats(2, 3, values * decays)), abs(floats(2, 3, values))]
        return Case(
            name, "LinearAttention", operands, {"q_num_heads": queries, "kv_num_heads": values, **attributes}, BOTH
        )

    for rule in ("linear", "gated", "delta", "gated_delta"):
        yield case(rule, 2, 2, 2, update_rule=rule)
    yield case("grouped_queries", 4, 2, 2, decays=4, scale=1.0)
    yield case("shared_keys", 4, 1, 2)
    shared = case("shared_queries", 2, 2, 4)
    yield from (shared, shared.half())
    yield replace(shared, name="no_past", operands=[*shared.operands[:3], None, *shared.operands[4:]])

    def first_tokens(count: int) -> Case:
        cut = [x[:, :count] if isinstance(x, np.ndarray) and x.ndim == 3 else x for x in shared.operands]
        return replace(shared, operands=cut)

    yield from (windowed(shared, window, 3, first_tokens) for window in (2, 5))


def gated_delta_net() -> Iterator[Case]:
    def case(name: str, *operands: Operand, **attributes: Any) -> Case:
        return Case(name, "GatedDeltaNet", operands, attributes, BOTH, free_axes=1 if name in ("flat", "packed") else 2)

    q, k, v, state = floats(2, 3, 2, 4), floats(2, 3, 2, 4, scale=0.5), floats(2, 3, 4, 3), floats(2, 4, 3, 4)
    decay, beta, rate, bias = -abs(floats(2, 3, 4)), abs(floats(2, 3, 4)), Weight(floats(4)), Weight(floats(4))
    yield case("plain", q, k, v, None, decay, beta, state)
    yield case("linear", q, k, v, update_rule="linear", scale=0.25)
    raw: dict[str, Any] = {"gate_activation": "qwen", "beta_activation": "sigmoid", "qk_l2_norm": 1}
    yield case("qwen", q, k, v, None, decay, beta, state, rate, bias, **raw)
    halves = [x.astype(np.float16) for x in (q, k, v)]
    yield case("qwen_fp16", *halves, None, decay, beta, state, rate, bias, **raw)
    bounded = raw | {"gate_activation": "kda", "gate_lower_bound": -3.0}
    yield case("kda", q, k, v, None, floats(2, 3, 4, 4), beta, state, rate, Weight(floats(16)), **bounded)
    flat = [x.reshape(6, *x.shape[2:]) for x in (q, k, v, decay, beta)]
    yield case("flat", *flat[:3], None, *flat[3:], state)
    packed = np.concatenate([x.reshape(2, 3, -1) for x in (q, k, v)], 2)
    yield case("packed", packed, None, None, None, decay, beta, state)


def gates() -> Iterator[Case]:
    a, b = floats(2, 2, 3, 4, scale=4)
    per_head = [Weight(x) for x in floats(2, 4)]
    yield Case("both", "LinearAttentionGate", [a, *per_head, b], outputs=BOTH)
    yield Case("decay_fp16", "LinearAttentionGate", [a.astype(np.float16), *per_head])

    x, y = floats(2, 2, 3, 8)
    norm = Case("heads", "GatedRMSNorm", [x, Weight(floats(4)), y])
    yield from (norm, norm.half())
    yield Case("sigmoid", norm.op, [x[0], Weight(floats(8)), y[0]], {"activation": "sigmoid", "epsilon": 0.1})

    add = Case("plain", "GatedAdd", [x, y, floats(2, 3, 1)])
    yield from (add, add.half())
    weight = floats(4, 1)
    yield Case("projected", add.op, [x, y, a, Weight(weight)], expected=[x + y * sigmoid(a @ weight)])


def multimodal_rotary() -> Iterator[Case]:
    ids = integers(0, 6, 3, 2, 3, dtype=np.int64)
    caches = [Weight(x) for x in floats(2, 6, 8)]
    for layout in (0, 1):
        attributes = {"mrope_section": [4, 3, 1], "mrope_layout": layout, "num_heads": 2}
        case = Case(f"layout{layout}", "MRotaryEmbedding", [floats(2, 3, 32), ids, *caches], attributes)
        yield from (case, case.half())
        partial = {**attributes, "rotary_embedding_dim": 16, "interleaved": layout, "scale": 0.5}
        yield Case(f"partial{layout}", case.op, [floats(2, 2, 3, 20), ids, *caches], partial)


def sparse_attention() -> Iterator[Case]:
    """ONNX Runtime runs it only with each present bound to the buffer of its past."""
    heads, size, block, capacity = 4, 8, 2, 8
    layouts = np.array([[[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1]], np.eye(4) + np.eye(4, k=-1)], bool)
    starts = np.pad(layouts.sum(2).cumsum(1), [(0, 0), (1, 0)]).astype(np.int32)
    listed = np.array([[*np.nonzero(layout)[1], -1] for layout in layouts], np.int32)
    attributes = {"num_heads": heads, "kv_num_heads": 2, "sparse_block_size": block}
    for name, past, added in (("prompt", 0, 7), ("step", 5, 1)):
        q, k, v = floats(2, added, heads * size), *floats(2, 2, added, 2 * size)
        total = past + added
        pasts = floats(2, 2, 2, capacity, size) * (np.arange(capacity) < past)[:, None]
        presents = pasts.copy()
        presents[..., past:total, :] = [split_heads(k, 2), split_heads(v, 2)]
        visible = layouts.repeat(block, 1).repeat(block, 2)[np.arange(heads) % 2, past:total, :total]
        keys, values = presents[..., :total, :].repeat(2, 2)
        y = attend(split_heads(q, heads), keys, values, hide(visible) + causal(added, total))
        operands = [q, k, v, *pasts, Weight(starts), Weight(listed), np.array(total, np.int32), int32(total, total)]
        yield Case(name, "SparseAttention", operands, attributes, range(3), [y, *presents])


def float_quantized() -> Iterator[Case]:
    def to_e4m3(x: Array) -> Array:
        return x.astype(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))

    def multiply(x: Array, levels: Array, scales: Array, block: int) -> list[Array]:
        return [x.astype(np.float64) @ (levels.astype(np.float64) * scales.repeat(block, 1)[:, :20]).T + bias]

    x, bias = floats(2, 3, 20).astype(np.float16), floats(5).astype(np.float16)
    levels, scales, step = to_e4m3(floats(5, 20, scale=16)), positive(5, 3), np.array(0.1, np.float32)
    op, weights = "MatMulBlockQuantizedFp8Weight", [Weight(levels), Weight(scales)]
    yield Case(
        "plain", op, [x, *weights, None, Weight(bias)], {"block_size": 8}, expected=multiply(x, levels, scales, 8)
    )
    expected = multiply(to_e4m3(x / step).astype(np.float32) * step, levels, scales, 8)
    yield Case("rounded_input", op, [x, *weights, Weight(step), Weight(bias)], {"block_size": 8}, expected=expected)

    codes, block_scales = integers(0, 16, 5, 20, dtype=np.uint8), to_e4m3(positive(5, 2) * 64)
    levels = codes.view(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT4E2M1))
    packed = [Weight(w) for w in (codes[:, ::2] | codes[:, 1::2] << 4, block_scales.view(np.uint8), step)]
    expected = multiply(x, levels, block_scales.astype(np.float32) * step, 16)
    yield Case("plain", "MatMulBlockQuantizedFp4Weight", [x, *packed, None, Weight(bias)], expected=expected)


FAMILIES = [causal_conv, linear_attention, gated_delta_net, gates, multimodal_rotary, sparse_attention, float_quantized]
