"""Writes the models of cases.js into a folder."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

TYPES = "float double float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 int4 uint4 bool"
MODELS = {
    "arithmetic": """(float[n] a, float[n] b, float offset) => (float[n] sum, float[n] product) <float offset = {0}> {
        total = Add(a, b)  sum = Add(total, offset)  product = Mul(a, b) }""",
    "strings": """(string[n, 2] x) => (string[n, 2] twice, bool[n, 2] matches) {
        twice = StringConcat(x, x)  matches = RegexFullMatch<pattern = "\\\\pL+">(x) }""",
    "lookup": "(float[n] table, int64[k] at) => (float[k] y) { y = Gather(table, at) }",
    "fill": """(int64[2] shape) => (float[r, c] y) {
        y = ConstantOfShape<value = float[1] {1}>(shape) }""",
    # Its arena holds four squares at once, and its results are small.
    "squares": """(float[n, 1] x) => (float y) {
        row = Transpose(x)  a = Add(x, row)  b = Softmax(a)  c = Softmax<axis = 0>(a)  d = LogSoftmax(a)
        e = MatMul(a, b)  f = MatMul(c, d)  g = MatMul(e, f)  y = ReduceMax<keepdims = 0>(g) }""",
    "product": "(float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul(a, b) }",
    "sequence": """(float[n] x) => (seq(float[n]) items, bfloat16[n] brain, float[n] y) {
        items = SequenceConstruct(x, x)  brain = Cast<to = 16>(x)  y = Neg(x) }""",
    "unknown": "(float[n] x) => (float[n] y) { y = Levitate(x) }",
    "external": "(float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }",
}
for name in TYPES.split():
    code = getattr(onnx.TensorProto, name.upper())
    MODELS[f"cast_{name}"] = f"""({name}[n] x) => (float[n] real, {name}[n] same, {name}[n] back) {{
        real = Cast<to = 1>(x)  same = Identity(x)  back = Cast<to = {code}>(real) }}"""


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").unlink(missing_ok=True)  # onnx appends.
    for name, text in MODELS.items():
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {name} {text}')
        if name == "external":
            model.graph.initializer.append(numpy_helper.from_array(np.diag(np.arange(64, dtype=np.float32)), "w"))
        onnx.save(model, folder / f"{name}.onnx", save_as_external_data=name == "external", location="weights.bin")


if __name__ == "__main__":
    main()
