"""Saves a function of PyTorch modules as FOLDER/model.onnx."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

Axes = dict[str, dict[int, str]]


@torch.no_grad()
def export(
    folder: Path,
    module: torch.nn.Module,
    function: Callable[..., object],
    inputs: dict[str, torch.Tensor],
    outputs: Sequence[str],
    axes: Axes,
) -> None:
    """`function` takes the `inputs` in order, and uses the weights of `module`. `axes` names those that vary."""
    wrapper = torch.nn.ModuleList([module]).eval()
    wrapper.forward = function
    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / "model.onnx")  # Only beside a str does the exporter put the weights of a large model.
    names = {"input_names": list(inputs), "output_names": list(outputs)}
    torch.onnx.export(wrapper, tuple(inputs.values()), path, dynamo=False, opset_version=17, dynamic_axes=axes, **names)
