"""ultralytics' first example: export a detector, load the file, and predict. The weights are seeded and random."""

import importlib.metadata
import math
import os
from pathlib import Path
from typing import Any

from dropin.case import Case, Work, in_python

DETECTIONS = 20  # At each of the network's three scales, before overlapping ones are dropped.
THRESHOLD = 0.25  # The least score that ultralytics reports.


def open_model(file: Path | str, folder: Path) -> Any:
    # Left alone, it installs ONNX Runtime, reports its use, and writes settings under the home folder.
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder), YOLO_VERBOSE="false")
    from ultralytics import YOLO

    return YOLO(file, task="detect")


def start(file: Path, image: Path) -> Work:
    model = open_model(file, file.parent)
    return lambda: [model(image)[0].boxes.data.numpy()]


def calibrate(network: Any, image: Path) -> None:
    """A fresh network's values fade to nothing. This scales them on `image`, until a few scores pass the threshold."""
    import cv2
    import torch
    from ultralytics.data.augment import LetterBox

    pixels = LetterBox()(image=cv2.imread(str(image)))[..., ::-1].copy()
    x = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    head = network.eval().model[-1]
    classifiers = [branch[-1] for name, part in head.named_children() if name.endswith("cv3") for branch in part]

    def normalize(norm: Any, inputs: tuple[Any]) -> None:
        # One scale for all channels: one for each would blow up the quiet ones, and rounding errors with them.
        norm.running_var.fill_(inputs[0].square().mean())

    def shift(conv: Any, inputs: tuple[Any]) -> None:
        logits = torch.nn.functional.conv2d(inputs[0], conv.weight).flatten()
        cut = logits.topk(DETECTIONS + 1).values[-2:].mean()
        conv.bias.fill_(math.log(THRESHOLD / (1 - THRESHOLD)) - cut)

    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(normalize) for norm in norms]
    hooks += [conv.register_forward_pre_hook(shift) for conv in classifiers]
    with torch.no_grad():
        network(x)
    for hook in hooks:
        hook.remove()


def export(file: Path, image: Path) -> None:
    import torch

    torch.manual_seed(0)
    model = open_model(f"{file.stem}.yaml", file.parent)
    calibrate(model.model, image)
    model.model.pt_path = str(file)  # The export lands beside this.
    model.export(format="onnx", simplify=False)


def cases(folder: Path) -> list[Case]:
    image = Path(str(importlib.metadata.distribution("ultralytics").locate_file("ultralytics/assets/bus.jpg")))
    found = []
    for name in ("YOLO11n", "YOLO26n"):
        if not (file := folder / f"{name.lower()}.onnx").exists():
            export(file, image)
        found.append(Case(f"{name}, random weights, detects", in_python(start, file, image), tolerance=1e-3))
    return found
