"""frit.quantization."""

import tempfile
import unittest
from pathlib import Path

import frit
import numpy as np
import onnx
from frit.quantization import (
    CalibrationDataReader,
    CalibrationMethod,
    MatMulNBitsQuantizer,
    QuantFormat,
    QuantType,
    quant_pre_process,
    quantize_dynamic,
    quantize_model,
    quantize_static,
)
from numpy.testing import assert_allclose
from onnx import numpy_helper
from support import model, zoo_case

METHODS = {"dynamic": 0.03, "static": 0.03, "blocks": 0.2}  # With the error that each may have.
PRODUCT = "g (float[n, 64] x) => (float[n, m] y) { y = MatMul(x, w) }"


def error(result, expected):
    return np.abs(result.astype(float) - expected).max() / np.abs(expected).max()


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.output = self.folder / "model.onnx", self.folder / "out.onnx"
        self.random = np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def save(self, graph, **weights):
        proto = onnx.load_from_string(model(graph))
        proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
        onnx.save(proto, self.source)
        return proto

    def error_on(self, feeds):
        return error(*(frit.InferenceSession(path).run(None, feeds)[0] for path in (self.output, self.source)))

    def weights(self):
        return {each.name: numpy_helper.to_array(each) for each in onnx.load(self.output).graph.initializer}

    def operators(self):
        return frit.InferenceSession(self.output).explain()["operators"]


class Forms(Case):
    def check(self, feeds, count, methods=METHODS):
        for method in methods:
            with self.subTest(method):
                report = quantize_model(self.source, self.output, [feeds], method=method)
                self.assertEqual(sum(report["quantized"].values()), count)
                self.assertLess(self.error_on(feeds), METHODS[method])
                assert_allclose(report["measured"]["relative_error"], self.error_on(feeds), rtol=1e-3)

    def test_gemm_with_all_its_attributes_and_a_depth_that_is_no_multiple_of_the_block(self):
        gemm = "y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(x, w, c)"
        self.save(f"g (float[70, n] x) => (float[n, 9] y) {{ {gemm} }}", w=self.normal(9, 70), c=self.normal(9))
        self.check({"x": self.normal(70, 5)}, 1)

    def test_half_precision(self):
        self.save(PRODUCT.replace("float", "float16"), w=self.normal(64, 8).astype(np.float16))
        self.check({"x": self.normal(5, 64).astype(np.float16)}, 1)

    def test_weights_that_are_listed_as_inputs_or_lie_behind_a_transpose(self):
        graph = "g (float[n, 64] x, float[8, 64] v) => (float[n, 8] y) { w = Transpose(v) y = MatMul(x, w) }"
        self.save(graph, v=self.normal(8, 64))
        self.check({"x": self.normal(5, 64)}, 1)

    def test_an_activation_that_becomes_a_constant_at_load(self):
        graph = """g (float[3, 64] x) => (float[3, 64] y) {
            size = Shape(x) queries = Expand(query, size) z = MatMul(queries, w) y = Add(x, z) }"""
        self.save(graph, query=self.normal(64), w=self.normal(64, 64))
        self.check({"x": self.normal(3, 64)}, 1)

    def test_branches_share_one_copy_of_a_weight(self):
        branch = "{0}_branch = {0}s () => (float[n, 64] {0}y) {{ {0}y = MatMul(x, w) }}"
        branches = f"y = If<{branch.format('then')}, {branch.format('else')}>(flag)"
        self.save(f"g (bool flag, float[n, 64] x) => (float[n, 64] y) {{ {branches} }}", w=self.normal(64, 64))
        self.check({"flag": np.array(True), "x": self.normal(5, 64)}, 2)
        self.assertLess(self.output.stat().st_size, 0.25 * self.source.stat().st_size)

    def test_tied_embeddings_are_stored_once(self):
        table = self.normal(200, 64)
        graph = "g (int64[n] ids) => (float[n, 200] y) { x = Gather(table, ids) y = MatMul(x, w) }"
        self.save(graph, table=table, w=table.T.copy())
        for method in ("dynamic", "blocks"):
            self.check({"ids": np.array([0, 7, -1])}, 2, [method])
            self.assertEqual([each.nbytes for each in self.weights().values() if each.nbytes > 4000], [table.size])

    def test_convolutions_with_uneven_channels_and_a_dead_filter_stay_in_bytes(self):
        graph = """g (float[1, 8, 9, 9] x) => (float[1, 8, 7, 7] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) b = Relu(a) c = Conv<group = 4>(b, w2) d = Add(c, x) e = Relu(d)
            y = Conv(e, w3) }"""
        sizes = np.float32([40, 1, 1, 1, 1, 1, 1, 1e-9])[:, None, None, None]
        w2 = self.normal(8, 2, 1, 1) / 8
        w2[:2, 0] /= 40
        self.save(graph, w1=self.normal(8, 8, 3, 3) * sizes, b1=self.normal(8), w2=w2, w3=self.normal(8, 8, 3, 3))
        self.check({"x": self.normal(1, 8, 9, 9)}, 3, ["static"])
        self.assertEqual(self.operators()["QuantizedConv"], 3)
        self.assertEqual([each.shape for each in self.weights().values() if each.dtype == np.int32], [(8,)])

    def test_blocks_beat_a_grid_between_their_extremes(self):
        self.save(PRODUCT, w=(weight := self.normal(64, 64)))
        quantize_model(self.source, self.output, method="blocks", accuracy_level=0)
        rounded = frit.InferenceSession(self.output).run(None, {"x": np.eye(64, dtype=np.float32)})[0]
        blocks = weight.reshape(2, 32, 64)
        low, step = blocks.min(1, keepdims=True), np.ptp(blocks, 1, keepdims=True) / 15
        zero = np.round(-low / step)
        plain = (np.clip(np.round(blocks / step) + zero, 0, 15) - zero) * step
        self.assertLess(np.square(rounded - weight).sum(), 0.95 * np.square(plain - blocks).sum())

    def test_inputs_whose_dimensions_of_one_name_differ_still_run(self):
        graph = "g (float[n, 64] a, float[n, 64] b) => (float[m, 8] y) { x = Concat<axis = 0>(a, b) y = MatMul(x, w) }"
        self.save(graph, w=self.normal(64, 8))
        self.check({"a": self.normal(2, 64), "b": self.normal(3, 64)}, 1)

    def test_fusions_survive(self):
        for name in ("bert_sdpa_dyn18", "bert_ortopt_classic_ts17", "gpt2_eager_ts17", "llama_sdpa_dyn18"):
            self.source = (case := zoo_case(name, self.folder)) / "model.onnx"
            original = frit.InferenceSession(self.source)
            fused = {
                operator: count
                for operator, count in original.explain()["operators"].items()
                if operator.endswith(("Attention", "Normalization", "Gelu", "Silu"))
            }
            tensors = map(onnx.load_tensor, sorted(case.glob("test_data_set_0/input_*.pb")))
            feeds = {port.name: numpy_helper.to_array(next(tensors)) for port in original.get_inputs()}
            for method in METHODS:
                with self.subTest(name, method=method):
                    report = quantize_model(self.source, self.output, [feeds], method=method)
                    self.assertIn("Gather", report["quantized"])
                    self.assertLessEqual(fused.items(), self.operators().items())
                    self.assertGreater(report["measured"]["outputs"][0]["cosine"], 1 - METHODS[method] / 3)

    def test_a_decoder_in_blocks_still_shares_its_cache(self):
        case = zoo_case("gpt2_sdpa_dyn18", self.folder)
        quantize_model(case / "model.onnx", self.output, method="blocks")
        generator, prompt = frit.Generator(self.output), {"input_ids": [list(range(40))]}
        first, second = (generator.run(prompt, max_new_tokens=3) for _ in range(2))
        self.assertEqual(first.sequences, second.sequences)
        self.assertGreater(second.reused_tokens, 0)


class Accuracy(Case):
    def test_a_tolerance_keeps_the_harmful_node_alone(self):
        # The outlier meets a weight of zero, but takes all the levels of its tensor.
        graph = """g (float[n, 64] x) => (float[n, 64] y) {
            a = MatMul(x, w1) b = Add(a, outlier) [harmful] c = MatMul(b, w2) y = MatMul(c, w3) }"""
        w1, w2, w3 = self.normal(3, 64, 64) / 8
        w2[0] = 0
        self.save(graph, w1=w1, w2=w2, w3=w3, outlier=np.eye(64, dtype=np.float32)[0] * 500)
        samples = [{"x": self.normal(4, 64)} for _ in range(6)]
        for method in ("dynamic", "static"):
            report = quantize_model(self.source, self.output, samples, method=method, tolerance=0.04)
            self.assertEqual([node["name"] for node in report["kept"]], ["harmful"])
            assert_allclose(max(map(self.error_on, samples)), report["measured"]["relative_error"], rtol=1e-3)
            self.assertLessEqual(report["measured"]["relative_error"], 0.04)

    def test_percentile_and_entropy_leave_out_an_outlier(self):
        self.save(PRODUCT, w=self.normal(64, 8))
        x = self.normal(4000, 64)
        x[0, :2] = 60, np.inf
        spans = {}
        for calibration in ("minmax", "percentile", "entropy"):
            quantize_model(self.source, self.output, [{"x": x}], method="static", calibration=calibration)
            spans[calibration] = 255 * self.weights()["x_scale"]
        assert_allclose(spans["minmax"], 60 - x.min(), rtol=1e-5)
        self.assertTrue(8 < spans["percentile"] < 10 and 6 < spans["entropy"] < 12, spans)

    def test_progress_counts_and_can_stop_the_work(self):
        self.save(PRODUCT, w=self.normal(64, 8))
        steps = []

        def note(*step):
            steps.append(step)
            if step[0] == "Saving":
                raise KeyError

        with self.assertRaises(KeyError):
            quantize_model(self.source, self.output, [{"x": self.normal(1, 64)}] * 2, method="static", progress=note)
        self.assertIn(("Calibrating", 1, 2), steps)
        self.assertFalse(self.output.exists())

    def test_wrong_settings_are_refused(self):
        self.save(PRODUCT, w=self.normal(64, 8))
        for settings in ({"bitz": 4}, {"bits": 3}, {"method": "static"}, {"tolerance": 1}, {"exclude": "MatMul"}):
            with self.subTest(settings), self.assertRaises(frit.InvalidArgument):
                quantize_model(self.source, self.output, **settings)


class Reader(CalibrationDataReader):
    """Fills one array again and again."""

    def __init__(self, *peaks):
        self.peaks, self.x = list(peaks), np.zeros((1, 64), np.float32)

    def get_next(self):
        if not self.peaks:
            return None
        self.x[0, 0] = self.peaks.pop(0)
        return {"x": self.x}


class LikeOnnxRuntime(Case):
    def setUp(self):
        super().setUp()
        self.proto, self.feeds = self.save(PRODUCT, w=self.normal(64, 64)), {"x": self.normal(3, 64)}

    def test_quantize_dynamic(self):
        quantize_dynamic(self.proto, self.output, reduce_range=True, use_external_data_format=True)
        weights = self.weights()
        self.assertEqual((weights["w_quantized"].dtype, np.abs(weights["w_quantized"]).max()), (np.int8, 63))
        self.assertEqual(len(set(weights["w_scale"])), 1)
        self.assertTrue((self.folder / "out.onnx.data").exists())
        self.assertLess(self.error_on(self.feeds), 0.05)

    def test_quantize_static_may_replace_its_input(self):
        quant_pre_process(self.source, self.output, skip_symbolic_shape=True)
        quantize_static(self.output, self.output, Reader(-51, 204, 1), per_channel=True)
        weights = self.weights()
        self.assertEqual((weights["x_scale"], weights["x_zero_point"], weights["w_scale"].shape), (1, 51 - 128, (64,)))
        options = {"ActivationSymmetric": True, "WeightSymmetric": True}
        quantize_static(self.source, self.output, Reader(254), activation_type=QuantType.QUInt8, extra_options=options)
        self.assertEqual((self.weights()["x_scale"], self.weights()["x_zero_point"]), (2, 128))

    def test_matmul_nbits_quantizer(self):
        for bits, is_symmetric, bound in ((4, False, 0.15), (4, True, 0.15), (8, False, 0.01)):
            quantizer = MatMulNBitsQuantizer(self.proto, bits, block_size=16, is_symmetric=is_symmetric)
            quantizer.process()
            (node,) = quantizer.model.model.graph.node
            self.assertEqual((node.op_type, len(node.input)), ("MatMulNBits", 3 if is_symmetric else 4))
            quantizer.model.save_model_to_file(self.output, use_external_data_format=is_symmetric)
            self.assertLess(self.error_on(self.feeds), bound)

    def test_an_option_that_is_not_implemented_is_an_error(self):
        for options in (
            {"quant_format": QuantFormat.QOperator},
            {"weight_type": QuantType.QInt16},
            {"calibrate_method": CalibrationMethod.Distribution},
            {"op_types_to_quantize": ["Softmax"]},
            {"extra_options": {"SmoothQuant": True}},
            {"extra_options": {"TensorQuantOverrides": {}}},
        ):
            with self.subTest(options), self.assertRaisesRegex(frit.Unsupported, "does not implement"):
                quantize_static(self.source, self.output, Reader(1), **options)
        self.assertRaises(frit.Unsupported, MatMulNBitsQuantizer, self.proto, quant_format=QuantFormat.QDQ)
        self.assertFalse(self.output.exists())
