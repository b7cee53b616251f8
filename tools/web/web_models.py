"""The models of the benchmark and of the example's test. As a command, it downloads MiniLM."""

import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CACHE = Path(__file__).resolve().parents[2] / ".cache/web-models"
MINILM = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main"

# MobileNetV3-Large: each block's kernel, expanded and output channels, whether it squeezes, activation and stride.
BLOCKS = [
    (3, 16, 16, False, "Relu", 1),
    (3, 64, 24, False, "Relu", 2),
    (3, 72, 24, False, "Relu", 1),
    (5, 72, 40, True, "Relu", 2),
    (5, 120, 40, True, "Relu", 1),
    (5, 120, 40, True, "Relu", 1),
    (3, 240, 80, False, "HardSwish", 2),
    (3, 200, 80, False, "HardSwish", 1),
    (3, 184, 80, False, "HardSwish", 1),
    (3, 184, 80, False, "HardSwish", 1),
    (3, 480, 112, True, "HardSwish", 1),
    (3, 672, 112, True, "HardSwish", 1),
    (5, 672, 160, True, "HardSwish", 2),
    (5, 960, 160, True, "HardSwish", 1),
    (5, 960, 160, True, "HardSwish", 1),
]


def minilm(file: str) -> Path:
    """A file of the published export, downloaded on first use."""
    path = CACHE / "minilm" / file
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        with urlopen(f"{MINILM}/{file}", timeout=300) as response, draft.open("wb") as target:
            shutil.copyfileobj(response, target)
        draft.rename(path)
    return path


class Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, None, None, None, **attributes))
        return name

    def weight(self, *shape: int, scale: float) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(self.random.standard_normal(shape, np.float32) * scale, name))
        return name

    def conv(self, x: str, channels: int, filters: int, kernel: int = 1, stride: int = 1, group: int = 1) -> str:
        depth = channels // group
        weight = self.weight(filters, depth, kernel, kernel, scale=(1.5 / (depth * kernel**2)) ** 0.5)
        bias = self.weight(filters, scale=0.1)
        return self.add("Conv", x, weight, bias, strides=[stride] * 2, pads=[kernel // 2] * 4, group=group)

    def squeeze(self, x: str, channels: int) -> str:
        narrow = (channels // 4 + 7) // 8 * 8
        summary = self.add("Relu", self.conv(self.add("GlobalAveragePool", x), channels, narrow))
        return self.add("Mul", x, self.add("HardSigmoid", self.conv(summary, narrow, channels), alpha=1 / 6))


def mobilenet() -> Path:
    """MobileNetV3-Large as PyTorch exports it, with random weights."""
    net = Network()
    x, channels = net.add("HardSwish", net.conv("image", 3, 16, 3, 2)), 16
    for kernel, wide, filters, squeezes, activation, stride in BLOCKS:
        y = x if wide == channels else net.add(activation, net.conv(x, channels, wide))
        y = net.add(activation, net.conv(y, wide, wide, kernel, stride, wide))
        y = net.conv(net.squeeze(y, wide) if squeezes else y, wide, filters)
        x, channels = net.add("Add", y, x) if stride == 1 and filters == channels else y, filters
    x = net.add("GlobalAveragePool", net.add("HardSwish", net.conv(x, channels, 960)))
    x = net.add("Flatten", net.add("HardSwish", net.conv(x, 960, 1280)))
    x = net.add("Gemm", x, net.weight(1000, 1280, scale=0.03), net.weight(1000, scale=0.1), transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
    logits = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", 1000])
    graph = helper.make_graph(net.nodes, "mobilenetv3", [image], [logits], net.weights)
    CACHE.mkdir(parents=True, exist_ok=True)
    path = CACHE / "mobilenetv3.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


if __name__ == "__main__":
    try:
        minilm("vocab.txt")
        minilm("onnx/model_quantized.onnx")
    except OSError as error:
        print(f"cannot download MiniLM, so the example's test will be skipped: {error}", file=sys.stderr)
