"""One matrix product of the size that BERT-base's feed-forward layers have, which shows the kernel alone."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from common import Feeds

DEPTH, COLUMNS = 768, 3072


def make_dense(path: Path) -> None:
    graph = f"g (float[batch, length, {DEPTH}] x) => (float[batch, length, {COLUMNS}] y) {{ y = MatMul(x, w) }}"
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + graph)
    weights = np.random.default_rng(0).normal(0, DEPTH**-0.5, (DEPTH, COLUMNS)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)


def dense_feeds(batch: int, length: int | None) -> Feeds:
    return {"x": np.random.default_rng(1).standard_normal((batch, length or 128, DEPTH), np.float32)}
