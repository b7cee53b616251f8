"""A model as the optimiser hands it back."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx

from . import float16


def _nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _nodes_in(body)


class OnnxModel:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model

    def graph(self) -> onnx.GraphProto:
        return self.model.graph

    def nodes(self) -> list[onnx.NodeProto]:
        """With those in the bodies of control flow."""
        return list(_nodes_in(self.model.graph))

    def get_nodes_by_op_type(self, op_type: str) -> list[onnx.NodeProto]:
        return [node for node in self.nodes() if node.op_type == op_type]

    def get_operator_statistics(self, include_domain: bool = False) -> dict[str, int]:
        return Counter(f"{node.domain or 'ai.onnx'}:" * include_domain + node.op_type for node in self.nodes())

    def get_fused_operator_statistics(self) -> dict[str, int]:
        return Counter(node.op_type for node in self.nodes() if node.domain == "com.microsoft")

    convert_float_to_float16 = float16.convert_float_to_float16

    def save_model_to_file(
        self,
        output_path: str | os.PathLike[str],
        use_external_data_format: bool = False,
        all_tensors_to_one_file: bool = True,
        size_threshold: int = 1024,
        convert_attribute: bool = False,
    ) -> None:
        path = Path(output_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = path.with_name(f"{path.name}.data")
        if use_external_data_format:
            data.unlink(missing_ok=True)  # ONNX would append to it.
        onnx.save(
            self.model,
            path,
            save_as_external_data=use_external_data_format,
            all_tensors_to_one_file=all_tensors_to_one_file,
            location=data.name,
            size_threshold=size_threshold,
            convert_attribute=convert_attribute,
        )
