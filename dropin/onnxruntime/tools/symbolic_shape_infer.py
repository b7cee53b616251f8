"""Shape inference for a file, by ONNX's own rules. Those know none of ONNX Runtime's operators."""

import onnx


class SymbolicShapeInference:
    @staticmethod
    def infer_shapes(in_mp: onnx.ModelProto, *settings: object, **named: object) -> onnx.ModelProto:
        return onnx.shape_inference.infer_shapes(in_mp, data_prop=True)
