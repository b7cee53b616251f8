"""onnxruntime-genai, with a model from its own builder and its default settings: one KV cache of 8,192 tokens."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, Array

from dropin.case import Case, Work, in_python

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 512
NEW_TOKENS = 64


def start(folder: Path, question: str, prompt_tokens: int, new_tokens: int) -> Work:
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    if threads := int(os.environ.get("OMP_NUM_THREADS", "0")):
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)
    tokenizer = og.Tokenizer(model)
    chat = tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": question}]))
    prompt = tokenizer.encode(chat)[-prompt_tokens:]
    generator = og.Generator(model, og.GeneratorParams(model))

    def answer() -> list[Array]:
        generator.rewind_to(0)
        generator.append_tokens(prompt)
        for _ in range(new_tokens):
            generator.generate_next_token()
        return [np.array(generator.get_sequence(0)[len(prompt) :])]

    return answer


def build(model: Path) -> None:
    """The builder needs a newer transformers than optimum allows, and gets one for the time that it runs."""
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", scratch]
        subprocess.run([*pip, "--constraint", ROOT / "tools/peers/requirements.txt", "transformers"], check=True)
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", REPOSITORY, "-o", str(model)]
        options = ["-p", "int4", "-e", "cpu", "-c", f"{scratch}/weights", "--extra_options", "hf_token=false"]
        environment = os.environ | {"PYTHONPATH": f"{scratch}:{os.environ['PYTHONPATH']}"}
        subprocess.run([*builder, *options], env=environment, stdout=sys.stderr, check=True)


def cases(folder: Path) -> list[Case]:
    from samples import SENTENCES

    model = folder / "int4"
    if not (model / "tokenizer.json").exists():
        build(model)
    essay = f"{' '.join(SENTENCES * 8)} What must cool overnight?"
    count = "Continue the list up to 40: 1, 2, 3, 4, 5, 6,"
    return [
        Case(f"SmolLM2 in int4 reads {PROMPT_TOKENS} tokens", in_python(start, model, essay, PROMPT_TOKENS, 1)),
        Case(f"SmolLM2 in int4 writes {NEW_TOKENS} tokens", in_python(start, model, count, PROMPT_TOKENS, NEW_TOKENS)),
    ]
