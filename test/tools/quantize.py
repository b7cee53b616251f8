"""frit quantize, as a user at a terminal sees it."""

import os
import subprocess
import sys
import unittest

import numpy as np
import onnx
from command import FRIT, Case

RANDOM = np.random.default_rng(0)
LAYERS = """g (float[n, 64] x) => (float[n, 32] y) {
    [first] a = MatMul(x, w1) b = Relu(a) [second] c = MatMul(b, w2) [third] y = MatMul(c, w3) }"""
# A child's peak starts from its parent's size, so the parent is a small one.
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


class Quantize(Case):
    def setUp(self):
        super().setUp()
        self.model(LAYERS, w1=normal(64, 128), w2=normal(128, 128), w3=normal(128, 32))
        (self.folder / "samples").mkdir()
        for index in range(3):
            np.save(self.folder / f"samples/{index}.npy", RANDOM.normal(size=(8, 64)))

    def operators(self):
        return [node.op_type for node in onnx.load(self.folder / "out.onnx").graph.node]

    def test_each_method_writes_its_operators_into_a_smaller_file(self):
        for flags, operator, count, size, error in [
            ("--samples samples", "MatMulInteger", 3, 0.3, 0.03),
            ("--calibrate samples", "QuantizeLinear", 3, 0.3, 0.03),
            ("--calibrate samples --ranges percentile --percentile 99.99", "QuantizeLinear", 3, 0.3, 0.03),
            ("--calibrate samples --ranges entropy", "QuantizeLinear", 3, 0.3, 0.2),
            ("--weights int4 --samples samples", "MatMulNBits", 3, 0.18, 0.2),
        ]:
            with self.subTest(flags):
                report = self.report(f"quantize model.onnx -o out.onnx {flags}")
                onnx.checker.check_model(self.folder / "out.onnx", full_check=True)
                self.assertEqual(self.operators().count(operator), count)
                self.assertEqual(report["bytes"], (self.folder / "out.onnx").stat().st_size)
                self.assertLess(report["bytes"], size * report["original_bytes"])
                self.assertEqual(report["measured"]["samples"], 3)
                self.assertTrue(0 < report["measured"]["relative_error"] < error, report)

    def test_the_report_says_whether_accuracy_was_measured(self):
        self.assertIn("Accuracy was not measured", self.frit("quantize model.onnx -o out.onnx").stdout)
        measured = self.frit("quantize model.onnx -o out.onnx --samples samples").stdout
        self.assertRegex(measured, r"(?s)of the original's.*3 MatMul.*cosine.*Speed")

    def test_a_tolerance_that_cannot_be_met_leaves_the_older_file(self):
        (self.folder / "out.onnx").write_text("older")
        result = self.frit("quantize model.onnx -o out.onnx --samples samples --tolerance 1e-6", status=1)
        self.assertIn("cannot be met", result.stderr)
        self.assertEqual((self.folder / "out.onnx").read_text(), "older")
        self.assertEqual(sorted(os.listdir(self.folder)), ["model.onnx", "out.onnx", "samples"])

    def test_named_nodes_stay_in_float_and_an_unknown_name_is_pointed_out(self):
        result = self.frit("quantize model.onnx -o out.onnx --keep-fp32 second --keep-fp32 fourth")
        self.assertEqual(self.operators().count("MatMul"), 1)
        self.assertIn("'fourth'", result.stderr)

    def test_a_sample_of_several_inputs_is_a_folder(self):
        self.model(
            "g (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { c = Add(a, b) y = MatMul(c, w) }", w=normal(4, 4)
        )
        (self.folder / "pairs/one").mkdir(parents=True)
        np.save(self.folder / "pairs/one/a.npy", normal(2, 4))
        command = "quantize model.onnx -o out.onnx --calibrate pairs"
        self.assertIn("lacks the input 'b'", self.frit(command, status=1).stderr)
        onnx.save_tensor(onnx.numpy_helper.from_array(normal(2, 4)), self.folder / "pairs/one/input_1.pb")
        self.assertEqual(self.report(command)["measured"]["samples"], 1)

    def test_mistakes_are_explained(self):
        (self.folder / "empty").mkdir()
        (self.folder / "wrong").mkdir()
        np.save(self.folder / "wrong/x.npy", normal(2, 5))
        self.model("g (float[2] x) => (float[2] y) { y = Relu(x) }", "plain.onnx")
        self.model("g (float[2] x) => (float[2] y) { y = MatMul(x, w) }", "nan.onnx", w=normal(2, 2) * np.nan)
        for words, status, message in [
            ("model.onnx -o out.onnx --tolerance 0.1", 2, "needs samples"),
            ("model.onnx -o out.onnx --ranges entropy", 2, "is for --calibrate"),
            ("model.onnx -o out.onnx --block-size 64", 2, "is for --weights int4"),
            ("model.onnx -o out.onnx --calibrate empty", 1, "holds no sample"),
            ("model.onnx -o out.onnx --calibrate wrong", 1, "sample 1: "),
            ("model.onnx -o model.onnx", 1, "the model is read from that file"),
            ("model.onnx -o missing/out.onnx", 1, "cannot write"),
            ("plain.onnx -o out.onnx", 1, "nothing to quantise"),
            ("nan.onnx -o out.onnx", 1, "holds NaN"),
        ]:
            with self.subTest(words):
                self.assertIn(message, self.frit(f"quantize {words}", status=status).stderr)
                self.assertFalse((self.folder / "out.onnx").exists())

    @unittest.skipIf("ASAN_OPTIONS" in os.environ, "a sanitizer holds on to freed memory")
    def test_the_float_weights_are_in_memory_once_at_most(self):
        layers, side = 32, 1024
        nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(layers))
        model = self.model(f"g (float[n, {side}] x0) => (float[n, {side}] x{layers}) {{ {nodes} }}")
        with open(self.folder / "weights", "wb") as file:
            for _ in range(layers):
                RANDOM.random((side, side), np.float32).tofile(file)
            size = file.tell()
        for i in range(layers):
            weight = model.graph.initializer.add(name=f"w{i}", data_type=1, dims=[side, side], data_location=1)
            for key, value in {"location": "weights", "offset": i * size // layers, "length": size // layers}.items():
                weight.external_data.add(key=key, value=str(value))
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        for index in range(3):
            np.save(self.folder / f"samples/{index}.npy", np.zeros((1, side)))
        for flags, share in (([], 0.6), (["--calibrate", "samples"], 1.5)):
            command = [sys.executable, "-S", "-c", PEAK, FRIT, "quantize", "model.onnx", "-o", "out.onnx", *flags]
            self.assertLess(1024 * int(subprocess.check_output(command, cwd=self.folder).split()[-1]), share * size)


if __name__ == "__main__":
    unittest.main()
