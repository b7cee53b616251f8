"""The search operators, around decoders of one layer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.parser
from case import Array, Case, Operand, floats, int32
from onnx import numpy_helper

VOCABULARY, WIDTH, PAD, END = 9, 8, 0, 3
# Every head is [2, 4], as WIDTH is.
CACHE = "float[batch, 2, {}, 4]"
ATTEND = "com.microsoft.MultiHeadAttention <num_heads = 2>"
CROSS = f"{CACHE.format('source')} present_key_cross_0, {CACHE.format('source')} present_value_cross_0"
OWN = f"{CACHE.format('total')} present_key_self_0, {CACHE.format('total')} present_value_self_0"
LOGITS = f"float[batch, length, {VOCABULARY}] logits"

GPT = f"""decoder (int32[batch, length] input_ids, int32[batch, length] position_ids,
    int32[batch, total] attention_mask, float[2, batch, 2, past, 4] past_0)
    => ({LOGITS}, float[2, batch, 2, total, 4] present_0) {{
    word = Gather(words, input_ids)
    place = Gather(places, position_ids)
    x = Add(word, place)
    seen, present_0 = com.microsoft.Attention <num_heads = 2, unidirectional = 1> (x, qkv, bias, attention_mask, past_0)
    hidden = Add(x, seen)
    logits = MatMul(hidden, head) }}"""

ENCODE = """
    encoder_hidden_states = Gather(words, encoder_input_ids)
    split = Constant <value = int64[4] {0, 0, 2, 4}> ()
    heads = Reshape(encoder_hidden_states, split)
    present_key_cross_0 = Transpose <perm = [0, 2, 1, 3]> (heads)
    present_value_cross_0 = Sin(present_key_cross_0)"""
DECODE = f"""
    x = Gather(words, {{tokens}})
    seen, present_key_self_0, present_value_self_0 = {ATTEND} (x, x, x, bias{{past}})
    query = Add(x, seen)
    read = {ATTEND} (query, {{cross}}_key_cross_0, {{cross}}_value_cross_0, , encoder_attention_mask)
    hidden = Add(query, read)
    logits = MatMul(hidden, head)"""
SOURCE = "int32[batch, source] encoder_input_ids, int32[batch, source] encoder_attention_mask"
T5_ENCODER = f"encoder ({SOURCE}) => ({CROSS}) {{ {ENCODE} }}"
T5_ENCODER_WITH_STEP = f"""encoder ({SOURCE}, int32[batch, length] decoder_input_ids)
    => ({LOGITS}, float[batch, source, {WIDTH}] encoder_hidden_states, {OWN}, {CROSS})
    {{ {ENCODE} {DECODE.format(tokens="decoder_input_ids", past="", cross="present")} }}"""
T5_DECODER = f"""decoder (int32[batch, 1] input_ids, int32[batch, source] encoder_attention_mask,
    {f"{OWN}, {CROSS}".replace("present", "past").replace("total", "past")}) => ({LOGITS}, {OWN})
    {{ {DECODE.format(tokens="input_ids", past=", , , past_key_self_0, past_value_self_0", cross="past")} }}"""

WHISPER_ENCODER = (
    T5_ENCODER_WITH_STEP.replace(SOURCE, f"float[batch, {WIDTH}, source] encoder_input_ids")
    .replace("Gather(words, encoder_input_ids)", "Transpose <perm = [0, 2, 1]> (encoder_input_ids)")
    .replace(", , encoder_attention_mask", "")
)
WHISPER_DECODER = T5_DECODER.replace(", , encoder_attention_mask", "").replace(
    "int32[batch, source] encoder_attention_mask", f"float[batch, source, {WIDTH}] encoder_hidden_states"
)


def bodies(**texts: str) -> dict[str, onnx.GraphProto]:
    """The graphs share their weights."""
    shapes = {"words": (VOCABULARY, WIDTH), "places": (12, WIDTH), "qkv": (WIDTH, 3 * WIDTH), "bias": (3 * WIDTH,)}
    weights = {name: floats(*shape) for name, shape in (shapes | {"head": (WIDTH, VOCABULARY)}).items()}
    graphs = {key: onnx.parser.parse_graph(text) for key, text in texts.items()}
    for graph in graphs.values():
        used = {name for node in graph.node for name in node.input}
        graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items() if name in used)
    return graphs


def real(value: float) -> Array:
    return np.array([value], np.float32)


def gpt_searches() -> Iterator[Case]:
    graphs = bodies(decoder=GPT, init_decoder=GPT)
    prompts = int32([5, 1, 7], [PAD, 2, 4], [PAD, PAD, 6])
    allowed, allowed_first = int32(1, 1, 0, 1, 1, 1, 0, 1, 1), np.eye(3, VOCABULARY, 5, np.int32) ^ 1

    def case(name: str, op: str, *rest: Operand, outputs: Sequence[int] = (0,), **attributes: Any) -> Case:
        shared = {"decoder": graphs["decoder"], "eos_token_id": END, "pad_token_id": PAD}
        return Case(name, op, [prompts, int32(9), *rest], shared | attributes, outputs)

    yield case("plain", "GreedySearch", int32(0))
    yield case("rules", "GreedySearch", int32(7), real(1.5), allowed, allowed_first, np.minimum(prompts, 1))
    yield case("first_step", "GreedySearch", int32(8), init_decoder=graphs["init_decoder"], no_repeat_ngram_size=2)
    # So few tokens are kept that there is nothing to draw.
    yield case("narrow", "Sampling", int32(8), real(1.5), top_p=0.01, min_tokens_to_keep=1, temperature=0.5)

    def beams(
        name: str, count: int, returned: int, penalty: float, *rest: Operand, least: int = 0, **more: Any
    ) -> Case:
        more.setdefault("outputs", (0, 1))
        return case(name, "BeamSearch", int32(least), int32(count), int32(returned), real(penalty), *rest, **more)

    yield beams("plain", 3, 2, 1)
    yield beams("one_beam", 1, 1, 1)
    yield beams("long", 4, 4, 2, real(1.5), no_repeat_ngram_size=2)
    yield beams("short", 3, 3, 0, real(2))
    yield beams("early", 2, 2, 1, real(2), early_stopping=1)
    yield beams("rules", 3, 1, 1, real(1), allowed, allowed_first, least=6, init_decoder=graphs["init_decoder"])
    yield beams("scores", 2, 1, 1, outputs=(0, 1, 2), eos_token_id=VOCABULARY)


def t5_searches() -> Iterator[Case]:
    graphs = bodies(decoder=T5_DECODER, current=T5_ENCODER, older=T5_ENCODER_WITH_STEP)
    operands = [int32([5, 1, 7, 2], [PAD, 2, 4, PAD]), int32(7), int32(3), int32(3), int32(2), real(1), real(1.5)]
    for form in ("current", "older"):
        attributes = {"decoder": graphs["decoder"], "encoder": graphs[form], "model_type": 1}
        attributes |= {"eos_token_id": END, "pad_token_id": PAD, "decoder_start_token_id": 1}
        yield Case(f"t5_{form}", "BeamSearch", operands, attributes, (0, 1))


def whisper_searches() -> Iterator[Case]:
    start = END + 1
    attributes: dict[str, Any] = bodies(encoder=WHISPER_ENCODER, decoder=WHISPER_DECODER)
    attributes |= {"model_type": 2, "eos_token_id": END, "pad_token_id": END, "decoder_start_token_id": start}
    operands = [floats(3, WIDTH, 5), int32(10), int32(6), int32(3), int32(2), real(1), real(1.5)]
    prompted = [*operands, None, None, None, int32([start, 1], [start, 2], [start, 0])]
    yield Case("whisper", "BeamSearch", prompted, attributes, (0, 1))

    specials = {"translate": 2, "transcribe": 2, "start_of_lm": 5, "no_timestamps": 5, "beginning_timestamp": 6}
    attributes = attributes | {f"{name}_token_id": token for name, token in specials.items()} | {"early_stopping": 1}
    yield Case("plain", "WhisperBeamSearch", operands, attributes, (0, 1))
    yield Case("timestamps", "WhisperBeamSearch", [*prompted, int32(1)], attributes, (0, 1))
    yield Case("temperature", "WhisperBeamSearch", [*prompted, int32(0), None, None, real(0.5)], attributes, (0, 1))

    # ONNX Runtime's CPU kernel ignores these two, so other runs of it give the results. A forced token costs nothing.
    expected = Case("", "WhisperBeamSearch", prompted, attributes, (0, 1)).results()
    forced = [*prompted[:-1], None, None, None, int32([1, -1], [2, -1], [0, -1])]
    yield Case("forced", "WhisperBeamSearch", forced, attributes, (0, 1), expected)
    sequences, scores = Case("", "WhisperBeamSearch", operands, attributes, (0, 2)).results()
    silent = attributes | {"no_speech_token_id": 5}
    yield Case("no_speech", "WhisperBeamSearch", operands, silent, (0, 4), [sequences, np.exp(scores[0, :, 0, 5])])


FAMILIES = [gpt_searches, t5_searches, whisper_searches]
