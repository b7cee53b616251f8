"""Everyday vision and sequence networks with random weights, each exported once."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from exporting import CACHE

from field.networks import Network
from field.timing import Wanted

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Recipe:
    write: Callable[[Path], None]  # Runs in a folder of its own.
    shape: Shape
    input: str = "x"
    tolerance: float | None = Network.tolerance


def settle(model: Any, shape: Shape) -> Any:
    """Gives batch normalisation the statistics of a random batch, so that values neither vanish nor explode."""
    import torch

    model.eval()
    for module in model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.train()
            module.momentum = 1.0
    with torch.no_grad():
        model(torch.rand(2, *shape[1:]))
    return model.eval()


def exported(build: Callable[[], Any], *shape: int) -> Recipe:
    def write(path: Path) -> None:
        import torch

        model = settle(build(), shape)
        torch.onnx.export(model, (torch.rand(shape),), path, input_names=["x"], opset_version=17, dynamo=False)

    return Recipe(write, shape)


def classifier(name: str) -> Recipe:
    def build() -> Any:
        import timm

        return timm.create_model(name)

    return exported(build, 1, 3, 224, 224)


def write_yolo(path: Path) -> None:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(path.parent))
    import ultralytics

    model = ultralytics.YOLO("yolo11n.yaml")
    settle(model.model, (1, 3, 320, 320))
    Path(model.export(format="onnx", simplify=False, opset=17)).rename(path)


def deeplab() -> Any:
    import torchvision

    return torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)


def lstm() -> Any:
    import torch

    layers = torch.nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
    layers.register_forward_hook(lambda _module, _inputs, results: results[0])  # Without the last states.
    return layers


def quantized(source: Recipe, form: str) -> Recipe:
    """`form` is "QDQ", "QOperator" or "dynamic". Random weights amplify one level's difference, so none is checked."""

    def write(path: Path) -> None:
        from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

        original = path.with_name("float.onnx")
        source.write(original)
        if form == "dynamic":
            quantize_dynamic(original, path, weight_type=QuantType.QUInt8)
            return
        samples = ({source.input: np.random.rand(*source.shape).astype(np.float32)} for _ in range(2))
        reader = SimpleNamespace(get_next=partial(next, samples, None))
        settings: dict[str, Any] = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
        quantize_static(original, path, reader, QuantFormat[form], **settings)

    return replace(source, write=write, tolerance=None)


YOLO = Recipe(write_yolo, (1, 3, 640, 640), "images")
RECIPES = {
    "yolo11n": YOLO,
    "mobilenetv2": classifier("mobilenetv2_100"),
    "mobilenetv3": classifier("mobilenetv3_large_100"),
    "efficientnet_b0": classifier("efficientnet_b0"),
    "deeplab_mobilenetv3": exported(deeplab, 1, 3, 512, 512),
    "lstm": exported(lstm, 1, 200, 128),
    "lstm_batch16": exported(lstm, 16, 50, 128),
    "lstm_dynamic_int8": quantized(exported(lstm, 1, 200, 128), "dynamic"),
    "mobilenetv2_qdq": quantized(classifier("mobilenetv2_100"), "QDQ"),
    "mobilenetv2_qoperator": quantized(classifier("mobilenetv2_100"), "QOperator"),
    "efficientnet_b0_qdq": quantized(classifier("efficientnet_b0"), "QDQ"),
    "yolo11n_qdq": quantized(YOLO, "QDQ"),
}


def export(recipe: Recipe, path: Path) -> None:
    import torch

    torch.manual_seed(0)
    np.random.seed(0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        home, draft = Path.cwd(), Path(work, "draft.onnx")
        os.chdir(work)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                recipe.write(draft)
        finally:
            os.chdir(home)
        draft.rename(path)


def describe(name: str, recipe: Recipe) -> Network:
    path = CACHE.resolve() / "everyday" / f"{name}.onnx"
    if not path.exists():
        export(recipe, path)
    image = np.random.default_rng(0).uniform(0, 1, recipe.shape).astype(np.float32)
    return Network(name, path, {recipe.input: image}, recipe.tolerance)


def everyday_networks(wanted: Wanted) -> list[Network]:
    return [describe(name, recipe) for name, recipe in RECIPES.items() if wanted(name)]
