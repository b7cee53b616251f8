"""Tells the user how to export a model that has weights but no ONNX file."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from ._errors import NoSuchFile

# Matches the architectures that onnxruntime-genai's builder exports.
_FOR_BUILDER = re.compile(
    "(Ernie4_5|Gemma2?|GptOss|Granite|GraniteMoeHybrid|HunYuanDenseV1|InternLM2|Lfm2|Lfm2Moe|Llama|Mistral|Nemotron|Olmo"
    "|Phi|Phi3|Phi3Small|Phi3V|Phi4MM|Qwen2|Qwen3)ForCausalLM|ChatGLMModel"
    "|(ChatGLM|Gemma4|Gemma4Unified|Lfm2Audio|Lfm2Vl|Mistral3|Qwen2_5_VL|Qwen3VL|Qwen3_5|Qwen3_5Moe)ForConditionalGeneration"
)
_BUILDER_PACKAGES = "onnxruntime-genai onnx onnx-ir torch transformers"
_OPTIMUM_PACKAGES = '"optimum-onnx[onnxruntime]"'


def has_weights(names: Iterable[PurePosixPath]) -> bool:
    return any(name.suffix == ".safetensors" or name.match("pytorch_model*.bin") for name in names)


def needs_export(spelled: str, source: str | Path, config: Path, preparation: str = "") -> NoSuchFile:
    """`source` is a repository's name or a folder, which the command `preparation` fills."""
    output = re.sub(r"^\W+", "", PurePosixPath(source).name) + "-onnx"
    packages, command = _exporter(source, _read(config), output)
    lines = "".join(f"\n  {line}" for line in (f"pip install {packages}", preparation, shlex.join(command)) if line)
    return NoSuchFile(f"{spelled} has weights but no ONNX file. Export it, and then load {output}:{lines}")


def _exporter(source: str | Path, config: dict[str, Any], output: str) -> tuple[str, list[str]]:
    architectures = config.get("architectures")
    if isinstance(architectures, list) and architectures and _FOR_BUILDER.fullmatch(str(architectures[0])):
        command = ["python", "-m", "onnxruntime_genai.models.builder", "-i" if isinstance(source, Path) else "-m"]
        # Unless it is told so, the builder fails for whoever has not logged in.
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        return _BUILDER_PACKAGES, [*command, str(source), "-o", output, *options]
    task = f"{_task(config)}-with-past"
    return _OPTIMUM_PACKAGES, ["optimum-cli", "export", "onnx", "--model", str(source), "--task", task, output]


def _task(config: dict[str, Any]) -> str:
    if config.get("model_type") in ("whisper", "moonshine", "speech_to_text"):
        return "automatic-speech-recognition"
    if config.get("model_type") == "vision-encoder-decoder":
        return "image-to-text"
    return "text2text-generation" if config.get("is_encoder_decoder") else "text-generation"


def _read(config: Path) -> dict[str, Any]:
    """Empty if the file is missing or broken, which the exporter will explain."""
    try:
        return dict(json.loads(config.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
