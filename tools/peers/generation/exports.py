"""The folders that onnxruntime-genai's builder makes of the tiny checkpoints."""

import contextlib
import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checkpoints import CHECKPOINTS, HIDDEN, VOCABULARY, save
from .mends import mended


@dataclass(frozen=True)
class Export:
    checkpoint: str
    precision: str
    target: str = "cpu"
    options: tuple[str, ...] = ()


FOR_CUDA = ("llama", "phi3-longrope", "gemma2", "gemma3", "qwen3", "qwen35", "gpt-oss", "lfm2", "whisper")
EXPORTS = {
    **{f"{name}-{kind}": Export(name, kind) for name in CHECKPOINTS if name != "phi3-moe" for kind in ("fp32", "int4")},
    **{f"{name}-fp16-cuda": Export(name, "fp16", "cuda") for name in FOR_CUDA},
    "llama-bf16-cuda": Export("llama", "bf16", "cuda"),
    "llama-int4-cuda": Export("llama", "int4", "cuda"),
    "llama-int4-webgpu": Export("llama", "int4", "webgpu"),
    "llama-int4-dml": Export("llama", "int4", "dml"),
    "phi3-longrope-int4-dml": Export("phi3-longrope", "int4", "dml"),
    "phi3-moe-int4-cuda": Export("phi3-moe", "int4", "cuda", ("qmoe_weights_prepacked=0",)),
    "gpt-oss-int4-cuda": Export("gpt-oss", "int4", "cuda"),
    "gpt-oss-int4-cuda-raw": Export("gpt-oss", "int4", "cuda", ("qmoe_weights_prepacked=0",)),
    # transformers judges this one, and does not round activations to int8.
    "gemma4-moe-int4": Export("gemma4-moe", "int4", options=("accuracy_level=0",)),
    "qwen35-deltanet-cuda": Export("qwen35", "fp16", "cuda", ("linear_attn_op=gated_delta_net",)),
    "llama-fp16": Export("llama", "fp16"),
    "llama-int8": Export("llama", "int8"),
    "llama-tied-unshared": Export("llama-tied", "int4", options=("shared_embeddings=false",)),
    "llama-tied-kquant": Export("llama-tied", "int4", options=("algo_config=k_quant_last",)),
    "llama-tied-rtn": Export("llama-tied", "int4", options=("algo_config=rtn",)),
    "llama-int4-embedding": Export("llama", "int4", options=("op_types_to_quantize=MatMul/Gather",)),
    "llama-asymmetric": Export("llama", "int4", options=("is_symmetric=false", "block_size=128", "accuracy_level=0")),
    "llama-qdq": Export("llama", "int4", options=("use_qdq=true",)),
    "llama-fused": Export("llama", "int4", options=("fuse_mlp_gate_up=true", "fuse_qkv=false")),
    "llama-pruned": Export("llama", "fp32", options=("prune_lm_head=true",)),
    "llama-hidden-states": Export("llama", "fp32", options=("include_hidden_states=true",)),
    "llama-named": Export("llama", "fp32", options=("filename=tiny-llama.onnx",)),
    "llama-embeds": Export("llama", "fp32", options=("exclude_embeds=true",)),
    "gemma3-vision-embeds": Export("gemma3-vision", "fp32", options=("exclude_embeds=true",)),
    "gemma3-unwindowed": Export("gemma3", "fp32", options=("windowed_kv_cache=false",)),
    "gpt-oss-int8-experts": Export("gpt-oss", "int4", options=("moe_quant_type=int8",)),
    "qwen35-state-window": Export("qwen35", "fp32", options=("state_window=2",)),
}


def add_embedding(export: Export, source: Path, folder: Path) -> None:
    """As the published vision models have it: the features of images replace the rows of a placeholder token."""
    import torch
    import transformers

    model = getattr(transformers, CHECKPOINTS[export.checkpoint].model_class).from_pretrained(source)

    class Embedding(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.table = model.get_input_embeddings()

        def forward(self, tokens: Any, features: Any) -> Any:
            rows = self.table(tokens)
            return rows.masked_scatter((tokens == VOCABULARY).unsqueeze(-1).expand_as(rows), features)

    torch.onnx.export(
        Embedding(),
        (torch.ones(2, 3, dtype=torch.int64), torch.ones(4, HIDDEN)),
        folder / "embedding.onnx",
        input_names=["input_ids", "image_features"],
        output_names=["inputs_embeds"],
        dynamic_axes={"input_ids": {0: "batch", 1: "length"}, "image_features": {0: "image_tokens"}},
        dynamo=False,
    )
    config = json.loads((folder / "genai_config.json").read_text("utf-8"))
    config["model"]["embedding"] = {"filename": "embedding.onnx"}
    (folder / "genai_config.json").write_text(json.dumps(config), "utf-8")


def build(export: Export, source: Path, folder: Path) -> None:
    from onnxruntime_genai.models import builder

    arguments = (None, str(source), str(folder), export.precision, export.target, str(source.parent / "cache"))
    with mended(builder):
        options = builder.parse_extra_options(*arguments, ["hf_token=false", *export.options])
        builder.create_model(*arguments, **options)
    if "exclude_embeds=true" in export.options:
        add_embedding(export, source, folder)


def checkpoint_of(export: Export, root: Path) -> Path:
    source = root / "checkpoints" / export.checkpoint
    if not (source / "tokenizer.json").exists():
        save(CHECKPOINTS[export.checkpoint], source)
    return source


def folder_of(name: str, root: Path) -> Path:
    """Makes the folder, unless `root` has it."""
    folder, unfinished = root / "models" / name, root / "unfinished"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            build(EXPORTS[name], checkpoint_of(EXPORTS[name], root), unfinished)
        folder.parent.mkdir(exist_ok=True)
        unfinished.rename(folder)
    return folder
