"""The attention operators."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from case import Array, Case, Operand, Weight, floats, int32, integers, positive
from formulas import attend, causal, hide, merge_heads, project, rotate, split_heads, token_layout

BATCH, LENGTH, PAST, HEADS, SIZE = 2, 3, 2, 2, 4
WIDTH = HEADS * SIZE


def masks(keys: int) -> dict[str, Array]:
    return {
        "ends": int32(keys, keys - 1),
        "ends_and_offsets": int32(keys - 1, keys, 0, LENGTH, 2 * LENGTH, 0, keys, 2 * keys),
        "flags": int32([0] + [1] * (keys - 1), [1, 0] + [1] * (keys - 2)),
        "rows": np.maximum(integers(0, 2, BATCH, LENGTH, keys), np.eye(LENGTH, keys, dtype=np.int32)),
    }


def self_attention() -> Iterator[Case]:
    x, weights, bias = floats(BATCH, LENGTH, 6), floats(6, 3 * WIDTH), floats(3 * WIDTH)
    past = floats(2, BATCH, HEADS, PAST, SIZE)

    def case(name: str, *rest: Operand, outputs: Sequence[int] = (0,), expected: Any = None, **attributes: Any) -> Case:
        operands = [x, Weight(weights), Weight(bias), *rest]
        return Case(name, "Attention", operands, {"num_heads": HEADS, **attributes}, outputs, expected)

    yield case("plain")
    yield case("scale", scale=0.25)
    yield case("causal", unidirectional=1)
    for name, mask in masks(LENGTH).items():
        yield case(name, mask)
    yield case("ends_and_starts", int32(3, 2, 1, 0))
    yield case("placeholder_mask", int32([0], [0]))
    yield case("weak_filter", masks(LENGTH)["flags"], mask_filter_value=-2.0)
    yield case("all_masked", int32([0, 0, 0], [1, 1, 0]), mask_filter_value=-8.0)
    yield case("causal_padded", int32([1, 1, 1], [1, 0, 1]), unidirectional=1)
    yield case("bias", int32(3, 2), None, floats(BATCH, HEADS, LENGTH, LENGTH))
    yield case("shared_bias", None, None, floats(1, 1, LENGTH, LENGTH))
    yield case("present", outputs=(0, 1), unidirectional=1)
    with_past = case("past", masks(PAST + LENGTH)["flags"], past, outputs=(0, 1), unidirectional=1)
    yield from (with_past, with_past.half())
    narrow_values = [x, Weight(weights[:, :20]), Weight(bias[:20])]
    yield Case("narrow_values", "Attention", narrow_values, {"num_heads": HEADS, "qkv_hidden_sizes": [8, 8, 4]})

    q, k, v = project(x, weights, bias, HEADS)
    yield Case(
        "no_bias",
        "Attention",
        [x, Weight(weights)],
        {"num_heads": HEADS},
        expected=[attend(*project(x, weights, 0 * bias, HEADS))],
    )
    total = PAST + LENGTH
    present = np.concatenate([past, [k, v]], 3)
    buffer = np.concatenate([past, floats(2, BATCH, HEADS, LENGTH + 2, SIZE)], 3)
    expected = [
        attend(q, present[0], present[1], causal(LENGTH, total)),
        np.concatenate([present, buffer[:, :, :, total:]], 3),
    ]
    yield case(
        "shared_buffer",
        *(None, buffer, None, int32(PAST)),
        outputs=(0, 1),
        expected=expected,
        unidirectional=1,
        past_present_share_buffer=1,
    )
    square = np.maximum(integers(0, 2, BATCH, 1, 7, 7), np.eye(7, dtype=np.int32))
    expected = [attend(q, present[0], present[1], hide(square[:, :, PAST:total, :total])), present]
    yield case("square_mask", square, past, outputs=(0, 1), expected=expected)
    for width in (SIZE, SIZE // 2):
        present = np.concatenate([past, [rotate(k, PAST, width), v]], 3)
        expected = [attend(rotate(q, PAST, width), present[0], present[1]), present]
        yield case(
            f"rotary{width}", None, past, outputs=(0, 1), expected=expected, do_rotary=1, rotary_embedding_dim=width
        )


def multi_head_attention() -> Iterator[Case]:
    keys = 4
    q, k, v = floats(BATCH, LENGTH, WIDTH), floats(BATCH, keys, WIDTH), floats(BATCH, keys, WIDTH)
    own_k, own_v = k[:, :LENGTH], v[:, :LENGTH]
    bias = Weight(floats(3 * WIDTH))
    past = list(floats(2, BATCH, HEADS, PAST, SIZE))

    def case(name: str, *operands: Operand, outputs: Sequence[int] = (0,), expected: Any = None, **rest: Any) -> Case:
        return Case(name, "MultiHeadAttention", operands, {"num_heads": HEADS, **rest}, outputs, expected)

    yield case("plain", q, k, v, scale=0.75)
    yield case("biased", q, k, v, bias)
    yield case("wide_values", q, k, floats(BATCH, keys, 12), Weight(floats(2 * WIDTH + 12)))
    yield case("cached_cross", q, *floats(2, BATCH, HEADS, keys, SIZE), bias)
    for name, mask in masks(keys).items():
        yield case(name, q, k, v, None, mask)
    yield case("score_bias", q, k, v, None, None, floats(1, HEADS, LENGTH, keys))
    yield case("causal", q, own_k, own_v, unidirectional=1)
    yield case("present", q, k, v, bias, outputs=(0, 1, 2))
    mask = masks(PAST + LENGTH)["flags"]
    with_past = case("past", q, own_k, own_v, bias, mask, None, *past, outputs=(0, 1, 2), unidirectional=1)
    yield from (with_past, with_past.half())
    yield case("scores", q, own_k, own_v, None, None, None, *past, outputs=(0, 1, 2, 3))

    def interleave(*parts: Array) -> Array:
        return np.stack([x.reshape(BATCH, -1, HEADS, SIZE) for x in parts], 3)

    def formula(*parts: Array) -> list[Array]:
        return [attend(*(split_heads(x, HEADS) for x in parts))]

    yield case("packed_kv", q, interleave(k, v), expected=formula(q, k, v))
    yield case("packed_qkv", interleave(q, own_k, own_v), expected=formula(q, own_k, own_v))

    # One decoding step of two beams, on buffers with room to spare.
    step = floats(3, BATCH, 1, WIDTH)
    buffers = floats(2, BATCH, HEADS, 5, SIZE)
    sources = int32([[1, 0, 0, 0, 0], [1, 1, 0, 0, 0]])
    added = np.array([split_heads(x, HEADS) for x in step[1:]])
    followed = np.take_along_axis(buffers[:, :, :, :PAST], sources[:, :, None, :PAST, None], 1)
    seen = np.concatenate([followed, added], 3)
    present = buffers.copy()
    present[:, :, :, PAST : PAST + 1] = added
    yield case(
        "beams",
        *(*step, None, None, None, *buffers, int32(PAST), sources),
        outputs=(0, 1, 2),
        expected=[attend(split_heads(step[0], HEADS), seen[0], seen[1]), *present],
    )


def group_query_attention() -> Iterator[Case]:
    heads, kv_heads, size = 4, 2, 16

    def case(
        name: str,
        totals: list[int],
        added: int,
        stored: int,
        *rest: Operand,
        packed: bool = False,
        outputs: Sequence[int] = (0, 1, 2),
        **attributes: Any,
    ) -> Case:
        batch = len(totals)
        qkv = [floats(batch, added, count * size) for count in (heads, kv_heads, kv_heads)]
        operands: list[Operand] = [np.concatenate(qkv, 2), None, None] if packed else [*qkv]
        operands += list(floats(2, batch, kv_heads, stored, size)) if stored >= 0 else [None, None]
        operands += [int32(*totals) - 1, int32(max(totals)), *rest]
        attributes.update(num_heads=heads, kv_num_heads=kv_heads)
        return Case(name, "GroupQueryAttention", operands, attributes, outputs)

    yield case("prompt", [3, 3], 3, -1)
    yield case("prompt_empty_past", [3], 3, 0, scale=0.5)
    yield case("prompt_roomy", [3], 3, 5)
    yield case("prompt_padded", [3, 2], 3, -1)
    yield case("step", [4, 4], 1, 3)
    yield case("step_ragged", [2, 4], 1, 3)
    yield case("step_roomy", [3, 2], 1, 5)
    yield case("chunk", [4], 2, 2)
    yield case("packed", [3], 1, 2, packed=True)
    yield case("softcap", [3], 3, -1, softcap=0.5)
    yield case("smooth", [3], 3, -1, smooth_softmax=1)
    yield case("sink", [3], 3, -1, None, None, None, None, Weight(floats(heads)))
    yield case("bias", [4], 2, 2, None, None, None, floats(1, heads, 2, 4), softcap=2.0)
    yield case("window_prompt", [4], 4, -1, local_window_size=2)
    yield case("window_chunk", [5], 2, 3, local_window_size=3)
    yield case("window_step", [5, 3], 1, 4, local_window_size=2)
    yield case("weights", [3], 3, -1, outputs=(0, 1, 2, 3), qk_output=2)
    yield case("scores", [3], 1, 2, outputs=(0, 1, 2, 3), qk_output=1)

    caches = [Weight(x) for x in floats(2, 8, size // 2)]
    yield case("rotary_prompt", [3], 3, -1, *caches, do_rotary=1)
    yield case("rotary_interleaved", [4], 2, 2, *caches, packed=True, do_rotary=1, rotary_interleaved=1)
    yield case("rotary_offset", [3], 3, -1, *caches, np.array([[2, 0, 0]]), do_rotary=1)
    yield case("rotary_ids", [3, 3], 1, 2, *caches, np.array([[5], [1]]), do_rotary=1)
    step = case("rotary_step", [2, 4], 1, 3, *caches, do_rotary=1)
    yield from (step, step.half())


def group_query_caches() -> Iterator[Case]:
    """The options that onnxruntime-genai's builder sets beyond those above."""
    heads, kv_heads, size = 4, 2, 16
    angles = [Weight(x) for x in floats(2, 16, size // 2)]

    def case(name: str, totals: list[int], added: int, past: Array, *rest: Operand, **attributes: Any) -> Case:
        operands: list[Operand] = [floats(len(totals), added, count * size) for count in (heads, kv_heads, kv_heads)]
        operands += [*past, int32(*totals) - 1, int32(max(totals)), *angles, None, *rest]
        attributes.update(num_heads=heads, kv_num_heads=kv_heads, do_rotary=1)
        return Case(name, "GroupQueryAttention", operands, attributes, (0, 1, 2))

    # Each row ends with a full cache, as the slots after its tokens are unspecified.
    def slide(name: str, totals: list[int], added: int, slots: int, *rest: Operand) -> Case:
        past = floats(2, len(totals), kv_heads, slots, size)
        return case(f"sliding_{name}", totals, added, past, *rest, local_window_size=3, sliding_window_cache=1)

    yield slide("prompt", [7], 7, 3)
    yield slide("prompts", [8, 8], 8, 5)
    yield slide("chunk", [11], 4, 5)
    yield slide("bias", [8], 3, 5, floats(1, heads, 3, 8))
    step = slide("step", [9, 3], 1, 3)
    yield from (step, step.half())

    for bits, mode, scales in ((8, "PER_TENSOR", (1,)), (4, "PER_CHANNEL", (1, kv_heads, 1, size))):
        stored = integers(0, 256, 2, 1, kv_heads, 2, size * bits // 8, dtype=np.uint8)
        past = stored.view(np.int8) if bits == 8 else stored
        steps = [Weight(positive(*scales) * np.float32(16.1 / 2**bits * 8)) for _ in "kv"]
        attributes = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
        yield case(f"int{bits}_step", [3], 1, past, None, None, *steps, **attributes)
        yield case(f"int{bits}_prompt", [2], 2, past, None, None, *steps, **attributes)

    # ONNX Runtime normalises only on a GPU, so its CPU kernel is given the normalised heads.
    plain = case("normalized", [4], 2, floats(2, 1, kv_heads, 2, size))
    weights, epsilon = floats(2, size), 0.125
    operands = [*plain.operands, None, None, None, None, Weight(weights[0]), Weight(weights[1])]
    normalized = []
    for x, weight in zip(plain.feeds().values(), weights, strict=False):
        x = split_heads(x, x.shape[2] // size)
        normalized.append(merge_heads(x / np.sqrt((x * x).mean(3, keepdims=True) + epsilon) * weight))
    plain.operands = [*(x.astype(np.float32) for x in normalized), *plain.operands[2:]]
    attributes = {**plain.attributes, "qk_norm_epsilon": epsilon}
    yield Case(plain.name, plain.op, operands, attributes, plain.outputs, plain.results())


def padding_free() -> Iterator[Case]:
    lengths = [2, 3]
    real, offsets, starts = token_layout(lengths, LENGTH)
    x = floats(BATCH, LENGTH, WIDTH)
    removed = [x[real], offsets, starts, int32(max(lengths))]
    yield Case("plain", "RemovePadding", [x, int32(*lengths)], outputs=range(4), expected=removed)
    yield Case("plain", "RestorePadding", [x[real], offsets], expected=[x * real[:, :, None]])

    weights, bias = floats(WIDTH, 3 * WIDTH), floats(3 * WIDTH)
    attributes = {"num_heads": HEADS}
    padding = hide(real[:, None, None])
    parts = floats(3, BATCH, LENGTH, WIDTH)
    biased = [split_heads(part + b, HEADS) for part, b in zip(parts, np.split(bias, 3), strict=True)]
    for name, score_bias in (("plain", None), ("bias", floats(BATCH, HEADS, LENGTH, LENGTH))):
        added = padding if score_bias is None else padding + score_bias
        q, k, v = project(x, weights, bias, HEADS)
        operands: list[Operand] = [x[real], Weight(weights), Weight(bias), offsets, starts, score_bias]
        yield Case(name, "PackedAttention", operands, attributes, expected=[attend(q, k, v, added)[real]])
        q, k, v = biased
        operands = [*parts[:, real], Weight(bias), offsets, starts, score_bias]
        yield Case(name, "PackedMultiHeadAttention", operands, attributes, expected=[attend(q, k, v, added)[real]])
    q, k, v = (split_heads(part, HEADS) for part in parts)
    packed = np.stack(list(parts[:, real].reshape(3, -1, HEADS, SIZE)), 2)
    operands = [packed, None, None, None, offsets, starts]
    yield Case("packed", "PackedMultiHeadAttention", operands, attributes, expected=[attend(q, k, v, padding)[real]])


def longformer() -> Iterator[Case]:
    length, window = 8, 2
    x = floats(BATCH, length, WIDTH)
    weights, biases = floats(2, WIDTH, 3 * WIDTH), floats(2, 3 * WIDTH)
    mask = np.where(np.arange(length) < [[8], [6]], 0, -10000).astype(np.float32)
    is_global = int32([1, 0, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 1, 0, 0, 0])

    near = abs(np.arange(length) - np.arange(length)[:, None]) <= window
    padding = mask[:, None, None]
    q, k, v = project(x, weights[0], biases[0], HEADS)
    local = attend(q, k, v, padding + hide(near | (is_global[:, None, None] == 1)))
    q, k, v = project(x, weights[1], biases[1], HEADS)
    y = np.where(is_global[:, :, None], attend(q, k, v, padding), local) * (mask == 0)[:, :, None]

    stacked = weights.reshape(2, WIDTH, 3, WIDTH).swapaxes(1, 2)
    for name, (local_weight, global_weight), bias, global_bias in (
        ("merged", weights, biases[0], biases[1]),
        ("stacked", stacked, np.concatenate([biases[0], biases[1, WIDTH:]]), biases[1, :WIDTH]),
    ):
        operands: list[Operand] = [x, Weight(local_weight), Weight(bias), mask]
        operands += [Weight(global_weight), Weight(global_bias), is_global]
        yield Case(name, "LongformerAttention", operands, {"num_heads": HEADS, "window": window}, expected=[y])


FAMILIES = [self_attention, multi_head_attention, group_query_attention, group_query_caches, padding_free, longformer]
