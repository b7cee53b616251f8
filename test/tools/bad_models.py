"""Each bad model and bad input gets an error that names its cause, in little memory. The argument is the program."""

import json
import pickle
import unittest
import zipfile

import numpy as np
from command import Case
from onnx import helper

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
RECURSIVE = """<ir_version: 10, opset_import: ["": 21, "f": 1]> g (float[2] x) => (float[2] y) { y = f.Again(x) }
    <domain: "f", opset_import: ["": 21, "f": 1]> Again (a) => (b) { b = f.Again(a) }"""
GRAPHS = {
    "has a cycle": "g (float x) => (float y) { y = Add(x, a) a = Neg(y) }",
    "'ghost' is not defined": "g (float x) => (float y) { y = Add(x, ghost) }",
    "'y' is defined twice": "g (float x) => (float y) { y = Neg(x) y = Abs(x) }",
    "opset 99": '<ir_version: 10, opset_import: ["": 99]>' + NEGATE,
    "Softmax.*'axis'": 'g (float[2] x) => (float[2] y) { y = Softmax<axis = "last">(x) }',
    "Add.*missing": "g (float x) => (float y) { y = Add(x) }",
    "Neg.*2 inputs": "g (float x) => (float y) { y = Neg(x, x) }",
    "Conv.*(bias|'B')": """g (float[1, 1, 3] x) => (float[1, 2, 3] y)
        <float[2, 1, 1] w = {1, 2}, float[3] b = {1, 2, 3}> { y = Conv(x, w, b) }""",
    "MatMul.*3.*2": "g (float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, x) }",
    "'w'.*holds 8 bytes": "g (float[3] x) => (float[3] y) <float[3] w = {1, 2}> { y = Add(x, w) }",
    "'w'.*(overflow|too large)": "g (float x) => (y) <float[4294967296, 4294967296] w = {1}> { y = Add(x, w) }",
    "Tile.*(overflow|too large)": "g (float[4] x) => (y) <int64[1] r = {4611686018427387904}> { y = Tile(x, r) }",
    "MaxPool.*cannot allocate": """g (float[1, 1, 2] x) => (y)
        { y = MaxPool<kernel_shape = [1], pads = [0, 1000000000]>(x) }""",
    "SplitToSequence.*cannot allocate": "g (float[2147483647, 0] x) => (y) { y = SplitToSequence(x) }",
    # The scale's rank is unknown, so no shape rule has seen the scalar when the fusions do.
    "LayerNormalization.*axis": "g (float x, float[] s) => (y) { n = Neg(x) y = LayerNormalization(n, s) }",
    "group is 4294967296": """g (float[1, c, 4] x) => (y) <float[0, 2, 3] w = {}>
        { y = ConvTranspose<group = 4294967296>(x, w) }""",
    "input 'x'.*too large": "g (float[4611686018427387904, 2147483647] x) => (y) { y = Neg(x) }",
    "Neg.*300 attributes": "g (float x) => (y) { y = Neg<" + ", ".join(f"a{i} = 1" for i in range(300)) + ">(x) }",
    "nest over 48 deep": RECURSIVE,
}
INPUTS = {
    "index 7 is out of range": ("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }", [7]),
    "index -9 is out of range": ("g (float[3] x, int64[1] i) => (float[1] y) { y = GatherElements(x, i) }", [-9]),
    "index 3 is out of range": (
        "g (float[3] x, int64[3] i) => (float[3] y) { y = ScatterElements(x, i, x) }",
        [0, 1, 3],
    ),
    "Reshape.*3": ("g (float[3] x, int64[2] i) => (float[a, b] y) { y = Reshape(x, i) }", [2, -1]),
}


class BadModels(Case):
    def assert_refused(self, cause, **inputs):
        with self.subTest(cause):
            self.assertRegex(self.frit("run model.onnx --memory-limit 16MB", 1, **inputs).stderr, cause)

    def test_files_that_are_something_else(self):
        whole = self.model(NEGATE).SerializeToString()
        header = json.dumps({"w": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}}).encode()
        with zipfile.ZipFile(self.folder / "weights.pt", "w") as archive:
            archive.writestr("data.pkl", pickle.dumps({}))
        files = [
            ("empty", b""),
            ("cut short", whole[: len(whole) // 2]),
            ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
            ("web page", b"<!DOCTYPE html><html></html>"),
            ("PyTorch", (self.folder / "weights.pt").read_bytes()),
            ("PyTorch", pickle.dumps({})),
            # The header's length comes first, and its low byte may look like the start of anything.
            *(("safetensors", size.to_bytes(8, "little") + header.ljust(size)) for size in (96, 128, 316, 0x4B50)),
        ]
        for cause, contents in files:
            (self.folder / "model.onnx").write_bytes(contents)
            self.assert_refused(f"model.onnx: .*{cause}")

    def test_broken_graphs(self):
        for cause, text in GRAPHS.items():
            self.model(text)
            self.assert_refused(cause)

    def test_bodies_nested_past_the_limit(self):
        def field(number, contents):
            size, length = len(contents), b""
            while size > 127:
                size, length = size >> 7, length + bytes([size & 127 | 128])
            return bytes([number << 3 | 2]) + length + bytes([size]) + contents

        # Protobuf's own writer refuses this depth.
        graph = b""
        for _ in range(2000):
            graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
        empty = helper.make_model(helper.make_graph([], "g", [], []))
        (self.folder / "model.onnx").write_bytes(empty.SerializeToString() + field(7, graph))
        self.assert_refused("nest over")

    def test_functions_that_multiply_past_the_limits(self):
        for levels, name, cause in [(40, "b", "over 2000000 nodes"), (16, "b" * 10000, "over 256 MiB")]:
            text = '<ir_version: 10, opset_import: ["": 21, "f": 1]> g (float x) => (float y) { y = f.F0(x) }'
            for level in range(levels):
                inner = f"f.F{level + 1}" if level < levels - 1 else "Neg"
                text += f'<domain: "f", opset_import: ["": 21, "f": 1]> F{level} (a) => (c)'
                text += f"{{ {name} = {inner}(a) c = {inner}({name}) }}"
            self.model(text)
            self.assert_refused(cause)

    def test_a_rank_that_doubles_at_each_node(self):
        chain = " ".join(f"v{i + 1} = Gather(v{i}, v{i})" for i in range(40))
        self.model(f"g (int64[1, 1] v0) => (v40) {{ {chain} }}")
        self.assert_refused("Gather.*65 axes")

    def test_a_constant_is_not_folded_into_gigabytes(self):
        self.model(
            "g (float x) => (float[a, b] y) <int64[2] s = {65536, 65536}> { c = ConstantOfShape(s) y = Add(x, c) }"
        )
        self.frit("optimize model.onnx -o out.onnx")
        self.assertLess((self.folder / "out.onnx").stat().st_size, 1000)
        self.assert_refused("cannot allocate 171798..... bytes")

    def test_folds_that_are_each_small_do_not_add_up_to_gigabytes(self):
        terms = " ".join(
            f"c{i} = ConstantOfShape<value = float[1] {{{i}}}>(s) y{i + 1} = Mul(y{i}, c{i})" for i in range(500)
        )
        self.model(f"g (float y0) => (float[a] y500) <int64[1] s = {{1000000}}> {{ {terms} }}".replace("y0", "x"))
        self.frit("optimize model.onnx -o out.onnx")
        self.assertLess((self.folder / "out.onnx").stat().st_size, 70 << 20)

    def test_a_fusion_makes_no_giant_constant(self):
        self.model("""g (float[1, 4294967296] x) => (float[1, n] y) <int64[1] last = {-1}, float e = {0.5}> {
            s = Mul(x, x) m = ReduceMean(s, last) v = Add(m, e) r = Sqrt(v) y = Div(x, r) }""")
        self.frit("optimize model.onnx -o out.onnx")
        self.assertLess((self.folder / "out.onnx").stat().st_size, 2000)

    def test_external_data(self):
        (self.folder / "short").write_bytes(bytes(7))
        places = {
            "absent": "absent",
            "short": "cut short",
            "../w": "inside the",
            str(self.folder / "short"): "inside the",
        }
        for location, cause in places.items():
            self.model(f'g (float[2] x) => (float[2] y) <float[2] w = ["location": "{location}"]> {{ y = Add(x, w) }}')
            self.assert_refused(f"'w'.*{cause}")

    def test_bad_inputs(self):
        for cause, (text, indices) in INPUTS.items():
            self.model(text)
            self.assert_refused(cause, i=np.array(indices))

    def test_integer_division_by_zero_and_its_overflow_have_results(self):
        lowest = np.iinfo(np.int64).min
        for op, expected in {"Div": [0, lowest], "Mod": [0, 0]}.items():
            self.model(f"g (int64[2] a, int64[2] b) => (int64[2] y) {{ y = {op}(a, b) }}")
            self.assertEqual(self.output(a=np.array([7, lowest]), b=np.array([0, -1])).tolist(), expected)


unittest.main()
