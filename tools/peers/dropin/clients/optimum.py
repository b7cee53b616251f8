"""Optimum's ORTModel classes: embeddings, and generation with and without I/O binding."""

import sys
from pathlib import Path

from dropin.case import Case, Work, in_python
from dropin.side import Side

NEW_TOKENS = 32


def start_embedding(model_folder: Path, sentences: list[str]) -> Work:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(model_folder, subfolder="onnx", file_name="model.onnx")
    inputs = AutoTokenizer.from_pretrained(model_folder)(sentences, padding=True, return_tensors="pt")
    return lambda: [model(**inputs).last_hidden_state.numpy()]


def start_generation(model_folder: Path, use_io_binding: bool) -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(model_folder, use_io_binding=use_io_binding)
    inputs = AutoTokenizer.from_pretrained(model_folder)("The capital of France is", return_tensors="pt")
    return lambda: [model.generate(**inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS).numpy()]


def download_minilm(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    if not (folder / "onnx/model.onnx").exists():
        snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"], local_dir=folder)


def cases(folder: Path) -> list[Case]:
    from exporting import OPTIMUM_EXPORT
    from samples import SENTENCES

    download_minilm(encoder := folder / "minilm")
    if not (decoder := folder / "smollm2").exists():
        arguments = ["HuggingFaceTB/SmolLM2-135M-Instruct", str(folder / "exporting"), "text-generation-with-past"]
        Side(is_frit=False, threads=0).run([sys.executable, "-c", OPTIMUM_EXPORT, *arguments])
        (folder / "exporting").rename(decoder)
    return [
        Case(f"MiniLM embeds {len(SENTENCES)} sentences", in_python(start_embedding, encoder, SENTENCES)),
        Case(f"SmolLM2-135M, {NEW_TOKENS} tokens", in_python(start_generation, decoder, False)),
        Case(f"SmolLM2-135M, {NEW_TOKENS} tokens, I/O binding", in_python(start_generation, decoder, True)),
    ]
