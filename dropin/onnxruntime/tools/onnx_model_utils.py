"""Fixing the dynamic dimensions of a file."""

from collections.abc import Sequence

import onnx


def make_dim_param_fixed(graph: onnx.GraphProto, param_name: str, value: int) -> None:
    for info in (*graph.input, *graph.output, *graph.value_info):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param == param_name:
                dim.dim_value = value
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                make_dim_param_fixed(attribute.g, param_name, value)


def make_input_shape_fixed(graph: onnx.GraphProto, input_name: str, fixed_shape: Sequence[int]) -> None:
    """Also fixes the other dimensions that have the names of this input's."""
    shapes = {info.name: info.type.tensor_type.shape.dim for info in graph.input}
    if input_name not in shapes:
        raise ValueError(f"the graph has no input '{input_name}'; it takes {', '.join(shapes)}")
    dims = shapes[input_name]
    if len(dims) != len(fixed_shape):
        raise ValueError(f"input '{input_name}' has {len(dims)} axes, unlike {list(fixed_shape)}")
    for dim, extent in zip(dims, fixed_shape, strict=True):
        if dim.dim_value > 0 and dim.dim_value != extent:
            raise ValueError(f"input '{input_name}' has the fixed extent {dim.dim_value}, which cannot be {extent}")
        if dim.dim_param:
            make_dim_param_fixed(graph, dim.dim_param, extent)
        dim.dim_value = extent


def fix_output_shapes(model: onnx.ModelProto) -> None:
    """Declares the extents of the outputs that follow from the inputs'."""
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for output, known in zip(model.graph.output, inferred.graph.output, strict=True):
        output.type.CopyFrom(known.type)
