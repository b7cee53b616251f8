"""Holds Frit's decoding loop against transformers on published models, or times it against an ONNX Runtime loop."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import frit
import numpy as np
import onnx
import samples
from common import Array, Feeds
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


def onnxruntime_loop(path: Path, threads: int) -> Callable[[Array, Callable[[], None]], list[int]]:
    """Greedy decoding as people write it: each step's present is the next one's past."""
    run, shapes = load_onnxruntime(path, threads), samples.input_shapes(path)
    names = [name for name in shapes if name.startswith("past")]

    def generate(prompt: Array, on_token: Callable[[], None]) -> list[int]:
        tokens: list[int] = prompt[0].tolist()
        feeds: Feeds = {name: np.zeros((1, *shapes[name][1:]), np.float32) for name in names}
        for added in [len(tokens)] + [1] * (NEW_TOKENS - 1):
            feeds["input_ids"] = np.array([tokens[-added:]])
            feeds["position_ids"] = np.arange(len(tokens))[None, -added:]
            feeds["attention_mask"] = np.ones((1, len(tokens)), np.int64)
            logits, *present = run(feeds)
            feeds = dict(zip(names, present, strict=True))
            tokens.append(int(logits[0, -1].argmax()))
            on_token()
        return tokens

    return generate


def quantize_to_int4(level: int, path: Path) -> None:
    """GPT-2 in blocks of 32. The quantiser takes only MatMul, so each Gemm is spelled as one first."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(MODELS["gpt2-optimum"].path())
    for index, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "Gemm":
            product = f"{node.output[0]}.product"
            model.graph.node.insert(index + 1, onnx.helper.make_node("Add", [product, node.input[2]], node.output))
            node.CopyFrom(onnx.helper.make_node("MatMul", node.input[:2], [product], node.name))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=level)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def timed_model(level: int | None) -> Path:
    plain = MODELS["gpt2-optimum"]
    if level is None:
        return plain.path()
    return Model(f"gpt2-int4-level{level}", partial(quantize_to_int4, level), plain.feeds, None).path()


def benchmark(path: Path, context: int, threads: int, rounds: int) -> bool:
    prompt = samples.text("openai-community/gpt2", 1, context, segments=False)["input_ids"]
    generator = frit.Generator(path, frit.SessionOptions(intra_op_num_threads=threads))
    settings: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "eos_token_id": None}
    loops = {
        "Frit": lambda tokens, on_token: generator.run(
            {"input_ids": tokens}, lambda _: on_token(), **settings
        ).sequences[0],
        "ONNX Runtime": onnxruntime_loop(path, threads),
    }
    stamps: list[float] = []
    times: dict[str, list[Array]] = {name: [] for name in loops}
    results = set()
    for _ in range(rounds):
        for name, loop in loops.items():
            stamps[:] = [time.perf_counter()]
            results.add(tuple(loop(prompt, lambda: stamps.append(time.perf_counter()))))
            times[name].append(np.diff(stamps) * 1000)
            time.sleep(0.3)  # Until the other runtime's threads stop spinning.
    for label, part in (("first token", slice(1)), ("later tokens", slice(1, None))):
        ours, theirs = (statistics.median(np.concatenate([run[part] for run in runs])) for runs in times.values())
        print(f"{label}: Frit {ours:.1f} ms, ONNX Runtime {theirs:.1f} ms, ratio {theirs / ours:.2f}")
    print("The tokens agree." if len(results) == 1 else "The tokens differ.")
    return len(results) == 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test-generation", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CHECKS), metavar="MODEL", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--bench", action="store_true", help="time GPT-2 instead")
    parser.add_argument("--int4", type=int, choices=(0, 4), help="with 4-bit weights, at this accuracy level")
    parser.add_argument("--context", type=int, default=512, help="tokens in the timed prompt")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if arguments.bench:
        return (
            0 if benchmark(timed_model(arguments.int4), arguments.context, arguments.threads, arguments.rounds) else 1
        )
    if unknown := set(arguments.models) - CHECKS.keys():
        parser.error(f"no such model: {', '.join(unknown)}")

    failed = False
    for name in arguments.models:
        for passed, finding in CHECKS[name]():
            print(f"{'PASS' if passed else 'FAIL'} {name}: {finding}", flush=True)
            failed |= not passed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
