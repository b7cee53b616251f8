"""Makes ONNX files from Hugging Face: downloaded as published, or exported with PyTorch."""

import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common import ROOT, Array, Feeds

CACHE = Path(os.environ.get("FRIT_MODELS", ROOT / ".cache/models"))
EXPORTERS = {
    "torchscript": {"dynamo": False, "opset_version": 17},
    "dynamo": {"dynamo": True, "opset_version": 18},
}
# A script that takes a repository, a folder, a task and a type. Optimum is written for the TorchScript exporter, which
# is no longer PyTorch's default, and for an older diffusers.
OPTIMUM_EXPORT = (
    "import functools, sys, torch; torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False);"
    "sys.modules['diffusers'] = None;"
    "from optimum.exporters.onnx import main_export;"
    "main_export(*sys.argv[1:4], dtype=sys.argv[4], do_validation=False)"
)


@dataclass(frozen=True)
class Checkpoint:
    """A transformers model, and how to call it."""

    repository: str
    inputs: dict[str, dict[int, str]]  # The names of the axes that vary.
    outputs: dict[str, dict[int, str]]
    auto_class: str = "AutoModel"
    arguments: dict[str, object] = field(default_factory=dict)  # Passed beside the inputs.
    # With these, `repository` is a model type, and the weights are random.
    configuration: dict[str, object] | None = None

    def load(self) -> Any:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        auto_class = getattr(transformers, self.auto_class)
        if self.configuration is None:
            return auto_class.from_pretrained(self.repository)
        torch.manual_seed(0)
        model = auto_class.from_config(transformers.AutoConfig.for_model(self.repository, **self.configuration))
        # Fresh models have equal biases and scales, and scores so small that every key weighs the same.
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        return model

    def run_in_float64(self, feeds: Feeds) -> list[Array]:
        import torch

        tensors = {
            name: torch.from_numpy(x).double() if x.dtype.kind == "f" else torch.from_numpy(x)
            for name, x in feeds.items()
        }
        with torch.no_grad():
            results = self.load().eval().double()(**tensors, **self.arguments)
        return [results[name].float().numpy() for name in self.outputs]


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def export(checkpoint: Checkpoint, feeds: Callable[[], Feeds], exporter: str, path: Path) -> None:
    import torch

    sample = {name: torch.from_numpy(array) for name, array in feeds().items()}

    class Positional(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = checkpoint.load()

        def forward(self, *inputs: Any) -> tuple[Any, ...]:
            result = self.model(**dict(zip(sample, inputs, strict=True)), **checkpoint.arguments)
            return tuple(result[name] for name in checkpoint.outputs)

    axes: dict[str, object] = {"dynamic_axes": checkpoint.inputs | checkpoint.outputs}
    if exporter == "dynamo":
        axes = {"dynamic_shapes": (tuple(checkpoint.inputs[name] for name in sample),)}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Positional().eval(),
            tuple(sample.values()),
            path,
            input_names=list(sample),
            output_names=list(checkpoint.outputs),
            external_data=False,
            verbose=False,
            **EXPORTERS[exporter],
            **axes,
        )


def optimum_packages() -> Path:
    """The folder to put first on PYTHONPATH, installed on first use."""
    packages, requirements = CACHE / "optimum-packages", Path(__file__).with_name("optimum-requirements.txt")
    installed = packages / requirements.name
    if not installed.exists() or installed.read_text() != requirements.read_text():
        shutil.rmtree(packages, ignore_errors=True)
        pip = ["pip", "install", "--quiet", "--no-deps", "--target", str(packages), "--requirement", str(requirements)]
        subprocess.run([sys.executable, "-m", *pip], check=True)
        shutil.copyfile(requirements, installed)
    return packages


def export_with_optimum(repository: str, task: str, folder: Path, dtype: str = "fp32") -> None:
    command = [sys.executable, "-W", "ignore", "-c", OPTIMUM_EXPORT, repository, str(folder), task, dtype]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(optimum_packages())}, check=True)


def export_from_keras(path: Path) -> None:
    here, python = Path(__file__).parent, CACHE / "keras-environment/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    pip = ["pip", "install", "--quiet", "--requirement", str(here / "keras-requirements.txt")]
    subprocess.run([python, "-m", *pip], check=True)
    subprocess.run([python, here / "keras_transformer.py", path], check=True)
