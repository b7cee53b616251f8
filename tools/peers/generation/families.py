"""Holds Frit's greedy tokens to onnxruntime-genai's, on a tiny model of each family that genai's builder exports.

The peer is led along Frit's tokens and must choose each of them itself, unless it misses by less than the folder's
rounding. It is genai, or transformers for a folder that genai cannot run on the CPU.
"""

import itertools
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import frit
import numpy as np
from common import Array
from exporting import CACHE

from .checkpoints import CHECKPOINTS, SHORT_CONTEXT, TOKENS, VOCABULARY, WHISPER_PROMPT_LENGTH, WINDOW
from .exports import EXPORTS, checkpoint_of, folder_of

NEW_TOKENS = 40
# Decoding crosses the window and long-rope's threshold. One prompt ends between them, and one past both.
PROMPT_LENGTHS = (1, WINDOW - 4, SHORT_CONTEXT - 8, 90)
# Here genai runs a long-rope sequence anew, but only as it chooses a token: get_logits() would give stale ones.
RECOMPUTED_AT = 4097
PAD, END = TOKENS["pad_token_id"], TOKENS["eos_token_id"]
# Random weights would otherwise end early, repeat one token whatever the context, or give one that genai masks.
SETTINGS: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "suppress_tokens": [PAD, END], "no_repeat_ngram_size": 2}
# In standard deviations of the logits, of which a wrong token misses by about three. Products with int4 or int8
# weights round their other operand to int8, each runtime in its own way.
ROUNDING = {"fp32": 0.001, "fp16": 0.03, "bf16": 0.2, "int8": 0.2, "int4": 0.2}
# Rounding builds up in a recurrence: genai's own logits for these differ from those of its fp32 folder by up to 0.17.
RECURRENT_FP16 = {"qwen35-fp16-cuda": 0.17, "qwen35-deltanet-cuda": 0.17}
# Phi-MoE's router halves an expert's weight where the next is within 2% of it, so fp16 tips the odd token over.
TIPPED_TOKENS = {"phi3-moe-int4-cuda": 3}
# genai's CPU kernel misreads experts that are packed for CUDA, so it gets the same weights as they were before.
UNPACKED = {"gpt-oss-int4-cuda": "gpt-oss-int4-cuda-raw"}
# ONNX Runtime's CPU kernels lack something that these need, or genai runs them only beside a vision model.
BEYOND_GENAI = {
    *(f"{family}-fp16-cuda" for family in ("gemma3", "qwen3", "lfm2", "whisper")),
    *("gemma4-moe-fp32", "gemma4-moe-int4", "phi3-moe-int4-cuda", "qwen35-state-window"),
    *("llama-fp16", "llama-bf16-cuda", "llama-embeds", "gemma3-vision-embeds"),
}

# Given a sequence, the length of its prompt and any audio, yields the logits for each token after the prompt.
Peer = Callable[[list[int], int, Array | None], Iterable[Array]]


def load_genai(folder: Path) -> Peer:
    import onnxruntime_genai as genai

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(shutil.copytree(folder, Path(scratch, "model")), "genai_config.json")
        config = json.loads(path.read_text("utf-8"))
        for part in {"encoder", "decoder"} & config["model"].keys():
            config["model"][part]["session_options"] = {"intra_op_num_threads": 1, "log_severity_level": 4}
        # genai takes an empty list for all layers, and then fails as soon as a sequence outgrows the window.
        if config["model"]["decoder"].get("sliding_window", {}).get("layers") == []:
            del config["model"]["decoder"]["sliding_window"]
        path.write_text(json.dumps(config), "utf-8")
        model = genai.Model(str(path.parent))

    def lead(tokens: list[int], prompt: int, audio: Array | None) -> Iterator[Array]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=len(tokens) + 1, do_sample=False)
        generator = genai.Generator(model, parameters)
        if audio is None:
            generator.append_tokens(tokens[:prompt])
        else:
            inputs = genai.NamedTensors()
            inputs["audio_features"], inputs["input_ids"] = audio, np.array([tokens[:prompt]], np.int32)
            generator.set_inputs(inputs)
        for place, token in enumerate(tokens[prompt:], prompt):
            if prompt < place == RECOMPUTED_AT:
                yield from lead(tokens, place, audio)
                return
            logits = generator.get_logits()
            yield logits.ravel().copy()
            logits.flat[token] = 1e4
            generator.set_logits(logits)
            generator.generate_next_token()

    return lead


def load_transformers(name: str, root: Path) -> Peer:
    import torch
    import transformers

    model_class = getattr(transformers, CHECKPOINTS[EXPORTS[name].checkpoint].model_class)
    model = model_class.from_pretrained(checkpoint_of(EXPORTS[name], root), attn_implementation="eager")

    def lead(tokens: list[int], prompt: int, audio: Array | None) -> Iterator[Array]:
        context: dict[str, Any] = {"use_cache": True}
        with torch.no_grad():
            if audio is not None:
                context["encoder_outputs"] = model.get_encoder()(torch.tensor(audio))
            for step in [tokens[:prompt], *([token] for token in tokens[prompt:-1])]:
                context["input_ids" if audio is None else "decoder_input_ids"] = torch.tensor([step])
                result = model(**context)
                context["past_key_values"] = result.past_key_values
                yield result.logits[0, -1].numpy()

    return lead


def misses(peer: Peer, tokens: list[int], prompt: int, audio: Array | None) -> list[float]:
    """How far each new token falls short of the peer's choice."""
    gaps = []
    for place, logits in enumerate(peer(tokens, prompt, audio), prompt):
        repeats = [second for first, second in itertools.pairwise(tokens[:place]) if first == tokens[place - 1]]
        allowed = np.delete(logits, [PAD, END, *repeats])
        gaps.append(float((allowed.max() - logits[tokens[place]]) / logits[logits > -1e4].std()))
    return gaps


def run_frit(name: str, folder: Path) -> Iterator[tuple[list[int], int, Array | None]]:
    """Each sequence, with the length of its prompt and its audio."""
    generator, random = frit.Generator(folder), np.random.default_rng(0)
    if "whisper" in name:
        audio = random.standard_normal((2, 80, 3000), np.float32)
        for row, tokens in enumerate(generator.run({"input_features": audio}, **SETTINGS).sequences):
            yield tokens, WHISPER_PROMPT_LENGTH, audio[row : row + 1]
        return

    def draw(length: int) -> list[int]:
        return [int(token) for token in random.integers(END + 1, VOCABULARY, length)]

    def alone(prompt: list[int]) -> tuple[list[int], int, None]:
        return generator.run({"input_ids": [prompt]}, **SETTINGS).sequences[0], len(prompt), None

    results = [alone(draw(length)) for length in (*PROMPT_LENGTHS, *([4090] if "longrope4k" in name else []))]
    yield from results
    # A later turn of a conversation, whose start may be in the cache.
    yield alone(results[2][0] + draw(7))
    mask = np.arange(30, 0, -1) <= np.array([[30], [3], [17]])
    batch = {"input_ids": np.array([draw(30) for _ in mask]) * mask, "attention_mask": mask.astype(np.int64)}
    for tokens, length in zip(generator.run(batch, **SETTINGS).sequences, mask.sum(1), strict=True):
        yield tokens, int(length), None


def check_folder(name: str, root: Path) -> tuple[bool, str]:
    folder = folder_of(name, root)
    try:
        results = list(run_frit(name, folder))
    except frit.Fail as error:
        return False, f"{name}: {error}"
    judge = "transformers" if name in BEYOND_GENAI else "genai"
    peer = load_genai(folder_of(UNPACKED.get(name, name), root)) if judge == "genai" else load_transformers(name, root)
    gaps = [np.array(misses(peer, *result)) for result in results]
    every, limit = np.concatenate(gaps), RECURRENT_FP16.get(name, ROUNDING[EXPORTS[name].precision])
    finding = f"{name}: {judge} chooses {(every <= 0).sum()} of {every.size} tokens, worst miss {every.max():.3f}"
    for (_, prompt, _), each in zip(results, gaps, strict=True):
        if not each.max() <= limit:
            finding += f"; new token {np.argmax(each > limit)} after a prompt of {prompt} differs"
    return bool((~(every <= limit)).sum() <= TIPPED_TOKENS.get(name, 0)), finding


def check_families() -> Iterator[tuple[bool, str]]:
    return (check_folder(name, CACHE / "families") for name in EXPORTS)
