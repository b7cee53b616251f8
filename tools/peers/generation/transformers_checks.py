"""Holds Frit's decoding loop against transformers on published models."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import frit
import samples
from exporting import export_with_optimum
from models import MODELS, Model

from .benchmark_models import SMOL

NEW_TOKENS = 16
# Twenty prompts of many lengths: the sentences, and the first words of them.
PROMPTS = list(dict.fromkeys(" ".join(text.split()[:words]) for words in (99, 5, 3, 2) for text in samples.SENTENCES))[
    :20
]

SEARCHES: list[dict[str, Any]] = [{"num_beams": 1}, {"num_beams": 4}]
# In T5's vocabulary, 67 is "die", 229 "ist" and 5 a full stop.
RULES: list[dict[str, Any]] = [
    {"bad_words_ids": [[67], [229, 67], [5]], "renormalize_logits": True, "num_beams": 2},
    {"sequence_bias": [[[229], -4.0], [[67, 229], 9.0]], "repetition_penalty": 1.3},
    {"exponential_decay_length_penalty": [2, 1.5]},
]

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


def folder_of(name: str) -> Path:
    return MODELS[name].path().parent


def smol_folder() -> Path:
    make = partial(export_with_optimum, SMOL, "text-generation-with-past")
    return (
        Model("smollm2", make, partial(samples.text, SMOL), 30, member=("smollm2-optimum", "model.onnx")).path().parent
    )


TEXT_CHECKS: dict[str, Callable[[], Iterator[Outcome]]] = {
    "gpt2": lambda: check_text(folder_of("gpt2-optimum"), "openai-community/gpt2", SEARCHES),
    "t5-small": lambda: check_text(
        folder_of("t5-small-optimum-decoder"), "google-t5/t5-small", SEARCHES + RULES, "translate English to German: "
    ),
    "smollm2": lambda: check_text(smol_folder(), SMOL, SEARCHES[:1]),
}
