"""Holds Frit's decoding loop against transformers on published models."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import frit
import numpy as np
import samples
from common import Array
from exporting import export_with_optimum
from models import MODELS, Model
from runtimes import load_onnxruntime

NEW_TOKENS = 16
# Twenty prompts of many lengths: the sentences, and the first words of them.
PROMPTS = list(dict.fromkeys(" ".join(text.split()[:words]) for words in (99, 5, 3, 2) for text in samples.SENTENCES))[
    :20
]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# "The quick brown fox jumps over the lazy dog."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001

SEARCHES: list[dict[str, Any]] = [{"num_beams": 1}, {"num_beams": 4}]
# In T5's vocabulary, 67 is "die", 229 "ist" and 5 a full stop.
RULES: list[dict[str, Any]] = [
    {"bad_words_ids": [[67], [229, 67], [5]], "renormalize_logits": True, "num_beams": 2},
    {"sequence_bias": [[[229], -4.0], [[67, 229], 9.0]], "repetition_penalty": 1.3},
    {"exponential_decay_length_penalty": [2, 1.5]},
]
SPEECH: list[dict[str, Any]] = [{}, {"language": "german", "task": "translate"}, {"return_timestamps": True}]

# Whether the two agree, and what was compared.
Outcome = tuple[bool, str]


def cut_after_end(tokens: list[int], prompt: int, end: int) -> list[int]:
    """transformers pads a sequence that ends early."""
    return tokens[: tokens.index(end, prompt) + 1] if end in tokens[prompt:] else tokens


def check_text(folder: Path, repository: str, variants: list[dict[str, Any]], prefix: str = "") -> Iterator[Outcome]:
    import transformers

    translates = transformers.AutoConfig.from_pretrained(repository).is_encoder_decoder
    auto = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
    peer, generator = auto.from_pretrained(repository, dtype="float32"), frit.Generator(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, padding_side="right" if translates else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer([prefix + prompt for prompt in PROMPTS], padding=True, return_tensors="pt")
    feeds = {name: batch[name].numpy() for name in ("input_ids", "attention_mask")}
    padding = [0] * len(PROMPTS) if translates else (feeds["attention_mask"] == 0).sum(1)
    prompt = 1 if translates else feeds["input_ids"].shape[1]
    for variant in variants:
        settings: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "do_sample": False} | variant
        rows = peer.generate(**batch, **settings, pad_token_id=tokenizer.pad_token_id).tolist()
        expected = [
            cut_after_end(row, prompt, tokenizer.eos_token_id)[skip:] for row, skip in zip(rows, padding, strict=True)
        ]
        equal = sum(
            ours == theirs for ours, theirs in zip(generator.run(feeds, **settings).sequences, expected, strict=True)
        )
        yield equal == len(PROMPTS), f"{equal} of {len(PROMPTS)} prompts give the same tokens with {variant}"


def speak(rate: int) -> Array:
    """A sentence in a synthetic voice."""
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json")
    voice = json.loads(Path(path).read_text(encoding="utf-8"))
    ids = [i for symbol in "_".join(f"^{PHONEMES}$") for i in voice["phoneme_id_map"][symbol]]
    feeds = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], np.float32)}
    sound = load_onnxruntime(MODELS["piper"].path(), 0)(feeds)[0].ravel()
    return np.asarray(
        np.interp(np.arange(0, len(sound), voice["audio"]["sample_rate"] / rate), np.arange(len(sound)), sound)
    )


def check_speech(folder: Path, repository: str) -> Iterator[Outcome]:
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(repository)
    rate = processor.feature_extractor.sampling_rate
    features = processor(speak(rate), sampling_rate=rate, return_tensors="pt").input_features
    peer = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(repository)
    generator = frit.Generator(folder)
    for settings in SPEECH:
        result = peer.generate(features, **settings, force_unique_generate_call=True, return_dict_in_generate=True)
        expected = result["sequences"][0].tolist()
        (tokens,) = generator.run({"input_features": features.numpy().copy()}, **settings).sequences
        ours, theirs = (processor.decode(each, decode_with_timestamps=True) for each in (tokens, expected))
        yield tokens == expected, f"with {settings}, Frit hears {ours!r} and transformers {theirs!r}"


def folder_of(name: str) -> Path:
    return MODELS[name].path().parent


def smol_folder() -> Path:
    make = partial(export_with_optimum, SMOL, "text-generation-with-past")
    return (
        Model("smollm2", make, partial(samples.text, SMOL), 30, member=("smollm2-optimum", "model.onnx")).path().parent
    )


CHECKS: dict[str, Callable[[], Iterator[Outcome]]] = {
    "gpt2": lambda: check_text(folder_of("gpt2-optimum"), "openai-community/gpt2", SEARCHES),
    "t5-small": lambda: check_text(
        folder_of("t5-small-optimum-decoder"), "google-t5/t5-small", SEARCHES + RULES, "translate English to German: "
    ),
    "smollm2": lambda: check_text(smol_folder(), SMOL, SEARCHES[:1]),
    "whisper-tiny": lambda: check_speech(folder_of("whisper-tiny-optimum-decoder"), "openai/whisper-tiny"),
}
