"""SmolLM2 in the files that each runtime's users have. Each is made on first use."""

import ctypes
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import samples
from common import Array
from exporting import export_with_optimum
from models import Model

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build_with_genai(precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOL, "-o", str(folder)]
        options = ["-p", precision, "-e", "cpu", "-c", scratch, "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options], stdout=sys.stderr, check=True)


def pair_rotary_rows(weight: Array, heads: int) -> Array:
    """transformers rotates row i of a head with row i + size / 2, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_gguf(path: Path) -> None:
    """In float16, and without a tokenizer, as the benchmark gives tokens."""
    import gguf
    import ml_dtypes  # noqa: F401  (It gives NumPy bfloat16.)
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    config: dict[str, Any] = json.loads(Path(hf_hub_download(SMOL, "config.json")).read_text(encoding="utf-8"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(hf_hub_download(SMOL, "model.safetensors"), "numpy") as checkpoint:
        for name in checkpoint.keys():  # noqa: SIM118  (It is no dict.)
            weight = checkpoint.get_tensor(name).astype(np.float32)
            if (layer := name.split(".")[-2]) in heads:
                weight = pair_rotary_rows(weight, heads[layer])
            writer.add_tensor(
                names.get_name(name, (".weight",)), weight.astype(np.float16) if weight.ndim > 1 else weight
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_gguf(path: Path) -> None:
    """As llama-quantize makes Q4_0, which leaves the output layer in 8 bits."""
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(model_path("f16.gguf")), bytes(path), ctypes.byref(settings)) != 0:
        raise RuntimeError("llama.cpp could not quantise the model")


MAKERS: dict[str, Callable[[Path], None]] = {
    "genai-int4": partial(build_with_genai, "int4"),
    "genai-fp16": partial(build_with_genai, "fp16"),
    "optimum-fp16": partial(export_with_optimum, SMOL, "text-generation-with-past", dtype="fp16"),
    "f16.gguf": write_gguf,
    "q4_0.gguf": quantize_gguf,
}


def model_path(name: str) -> Path:
    made = f"smollm2-{name}"
    return Model(made, MAKERS[name], partial(samples.text, SMOL), None, member=(made, "")).path()
