"""The package onnxruntime, from the build's dropin folder."""

import ctypes
import importlib
import importlib.metadata
import pickle
import pkgutil
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import frit
import numpy as np
import onnx
import onnxruntime as ort
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime.capi import _pybind_state as binding
from support import DOUBLE, model

X = np.float32([[1, 2], [3, 4]])
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
SILU = "g (float[n, 2] x) => (float[n, 2] y) { s = Sigmoid(x)  y = Mul(x, s) }"


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(warnings.catch_warnings(action="error"))


class Package(Case):
    def test_reports_one_version_everywhere_and_that_it_is_frit(self):
        self.assertEqual(importlib.metadata.version("onnxruntime"), ort.__version__)
        self.assertIn(f"Frit {frit.__version__}", ort.get_build_info())

        class ApiBase(ctypes.Structure):
            _fields_ = [("api", ctypes.c_void_p), ("version", ctypes.CFUNCTYPE(ctypes.c_char_p))]

        library = ctypes.CDLL(str(Path(ort.__path__[0], "capi/libonnxruntime.so.1")))
        library.OrtGetApiBase.restype = ctypes.POINTER(ApiBase)
        self.assertEqual(library.OrtGetApiBase().contents.version().decode(), ort.__version__)

    def test_every_module_imports_without_pytorch(self):
        names = [
            each.name for each in pkgutil.walk_packages(ort.__path__, "onnxruntime.") if ".capi.lib" not in each.name
        ]
        self.assertIn("onnxruntime.quantization.calibrate", names)
        with mock.patch.dict("sys.modules", torch=None):
            for name in names:
                importlib.import_module(name)

    def test_the_quantiser_is_frits(self):
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        self.assertIs(MatMulNBitsQuantizer, frit.quantization.MatMulNBitsQuantizer)
        for name in ("quantize_dynamic", "quantize_static", "CalibrationDataReader", "QuantType", "quant_pre_process"):
            self.assertIs(getattr(quantization, name), getattr(frit.quantization, name))

    def test_what_frit_lacks_fails_when_it_is_used(self):
        from onnxruntime.quantization import CalibraterBase, create_calibrator

        class Mine(CalibraterBase): ...

        for use in (lambda: create_calibrator("a"), Mine, ort.SparseTensor.values):
            self.assertRaisesRegex(NotImplementedError, "is Frit, which has no", use)


class Defaults(Case):
    def test_unavailable_providers_alone_warn_and_leave_the_cpu_unlike_in_frit(self):
        for providers in (["TensorrtExecutionProvider"], [("Other", {"a": 1})], "Other", [(CPU, None)]):
            with self.subTest(providers), self.assertWarns(UserWarning):
                loaded = ort.InferenceSession(model(DOUBLE), providers=providers)
                self.assertEqual((loaded.get_providers(), loaded._providers), ([CPU], [CPU]))
        self.assertRaises(frit.Unsupported, frit.InferenceSession, model(DOUBLE), providers=["Other"])

    def test_cuda_uses_tf32_unless_told_not_to(self):
        with mock.patch("onnxruntime._providers.why_unavailable", return_value=None):
            for given, expected in [({}, True), ({"use_tf32": False}, False), ({"use_tf32": 0}, False)]:
                chosen = ort._providers.choose([(CUDA, given)], None)
                self.assertEqual(list(chosen), [CUDA, CPU])
                self.assertEqual(frit._options.uses_tf32(ort.SessionOptions(), chosen), expected)

    def test_tuning_passes_in_silence(self):
        options, run_options = ort.SessionOptions(), ort.RunOptions()
        options.intra_op_num_threads, options.enable_profiling = np.int64(-1), np.False_
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        run_options.add_run_config_entry("odd", "1")
        providers = ["AzureExecutionProvider", (CPU, {"odd": 1})]
        loaded = ort.InferenceSession(model(DOUBLE), options, providers, disabled_optimizers=["Odd"])
        loaded.enable_fallback()
        assert_array_equal(loaded.run(None, {"x": X}, run_options), [2 * X])

    def test_the_level_decides_only_what_is_saved(self):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = str(self.folder / "saved.onnx")
        self.assertEqual(ort.InferenceSession(model(SILU), options).explain()["operators"], {"Silu": 1})
        self.assertEqual(
            [node.op_type for node in onnx.load(self.folder / "saved.onnx").graph.node], ["Sigmoid", "Mul"]
        )

    def test_providers_may_come_with_the_options(self):
        options = ort.SessionOptions()
        options.add_provider_for_devices(ort.get_ep_devices()[:1], {})
        options.add_provider("Other", {})
        self.assertWarnsRegex(UserWarning, "provider 'Other'", ort.InferenceSession, model(DOUBLE), options)

    def test_set_seed_reaches_later_sessions(self):
        self.addCleanup(ort.set_seed, None)

        def draw(seed):
            ort.set_seed(seed)
            noise = model("g () => (float[8] y) { y = RandomNormal<shape = [8]>() }")
            return ort.InferenceSession(noise).run(None, {})[0].tolist()

        self.assertEqual(draw(-1), draw(-1))
        self.assertNotEqual(draw(1), draw(2))


class Errors(Case):
    def test_loading(self):
        (self.folder / "page.onnx").write_text("<html>")
        for source, kind, code in [
            (self.folder / "none.onnx", binding.NoSuchFile, "NO_SUCHFILE"),
            (self.folder / "page.onnx", binding.InvalidProtobuf, "INVALID_PROTOBUF"),
            (model(DOUBLE)[:-9], binding.InvalidProtobuf, "INVALID_PROTOBUF"),
            (model("g (float x) => (float y) { y = Add(x) }"), binding.InvalidGraph, "INVALID_GRAPH"),
            (model("g (float x) => (float y) { y = Unheard(x) }"), binding.InvalidGraph, "Unheard"),
            (model("g (float x) => (float y) { y = Unheard(x) }"), binding.NotImplemented, "NOT_IMPLEMENTED"),
        ]:
            with self.subTest(code), self.assertRaisesRegex(kind, rf"^\[ONNXRuntimeError\].*{code}"):
                ort.InferenceSession(source)

    def test_running(self):
        double = ort.InferenceSession(model(DOUBLE))
        self.assertRaisesRegex(ValueError, "'x' is missing", double.run, None, {})
        with self.assertRaisesRegex(binding.InvalidArgument, "INVALID_ARGUMENT.*float64") as caught:
            double.run(None, {"x": X.astype(float)})
        self.assertNotIsInstance(caught.exception, binding.EPFail)


class Insides(Case):
    def setUp(self):
        super().setUp()
        self.session = ort.InferenceSession(model(DOUBLE))
        self.host = binding.OrtDevice(binding.OrtDevice.cpu(), binding.OrtDevice.default_memory(), 0)

    def test_results_are_this_packages_values(self):
        x = binding.OrtValue.ortvalue_from_numpy(X, self.host)
        [y] = self.session.run_with_ort_values(None, {"x": x})
        [z] = self.session._sess.run_with_ort_values({"x": y._ortvalue}, ["y"], None)
        assert_array_equal(ort.OrtValue.from_dlpack(ort.OrtValue(z._get_c_value()).to_dlpack()).numpy(), 4 * X)

    def test_the_inner_binding_takes_devices(self):
        inner, y = ort.SessionIOBinding(self.session._sess), np.zeros_like(X)
        inner.bind_input("x", self.host, np.float32, X.shape, X.ctypes.data)
        inner.bind_output("y", self.host, np.int32(onnx.TensorProto.FLOAT), y.shape, y.ctypes.data)
        self.assertEqual(inner.get_outputs()[0].data_ptr(), y.ctypes.data)
        self.session._sess.run_with_iobinding(inner, None)
        assert_array_equal([y, *inner.copy_outputs_to_cpu()], [2 * X, 2 * X])

    def test_vectors_of_values(self):
        feeds, fetches = binding.OrtValueVector(), binding.OrtValueVector()
        feeds.push_back(X.__dlpack__(), False)
        self.session.run_with_ortvaluevector(None, ["x"], feeds, ["y"], fetches, [self.host])
        assert_array_equal(fetches.to_dlpacks(ort.OrtValue.from_dlpack)[0].numpy(), 2 * X)

    def test_a_value_is_made_where_the_memory_info_says(self):
        [memory] = self.session.get_output_memory_infos()
        value = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32, "cuda", memory_info=memory)
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(X)], [value])
        assert_array_equal(value.numpy(), X)

    def test_a_session_pickles(self):
        assert_array_equal(pickle.loads(pickle.dumps(self.session))._sess.run(["y"], {"x": X}, None), [2 * X])


class Tools(Case):
    def test_the_backend_runs_the_examples(self):
        from onnxruntime import backend, datasets

        [y] = backend.run(onnx.load(datasets.get_example("sigmoid.onnx")), np.zeros((3, 4, 5), np.float32))
        assert_allclose(y, 0.5)
        prepared = backend.prepare(datasets.get_example("mul_1.onnx"), "CPU", intra_op_num_threads=1)
        assert_array_equal(prepared.run([np.ones((3, 2), np.float32)]), [[[1, 2], [3, 4], [5, 6]]])

    def test_type_helper(self):
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        loaded = ort.InferenceSession(model("g (double x) => (bool y) { y = IsNaN(x) }"))
        self.assertEqual(TypeHelper.get_io_numpy_type_map(loaded), {"x": np.float64, "y": np.bool_})
        self.assertRaises(ValueError, TypeHelper.ort_type_to_numpy_type, "seq(tensor(float))")

    def test_a_model_passes_through_the_optimizer(self):
        from onnxruntime.transformers.optimizer import optimize_model

        with self.assertWarnsRegex(UserWarning, "left as it is"):
            optimized = optimize_model(onnx.load_from_string(model(DOUBLE)), "bert", num_heads=1)
        optimized.save_model_to_file(self.folder / "saved.onnx", use_external_data_format=True)
        self.assertEqual(optimized.get_operator_statistics(), {"Add": 1})
        assert_array_equal(ort.InferenceSession(self.folder / "saved.onnx").run(None, {"x": X}), [2 * X])

    def test_an_input_shape_is_fixed(self):
        from onnxruntime.tools.onnx_model_utils import fix_output_shapes, make_input_shape_fixed

        proto = onnx.load_from_string(model("g (float[n, 2] x) => (float[m, 2] y) { y = Add(x, x) }"))
        self.assertRaises(ValueError, make_input_shape_fixed, onnx.load_from_string(model(DOUBLE)).graph, "x", [3, 3])
        make_input_shape_fixed(proto.graph, "x", [3, 2])
        fix_output_shapes(proto)
        self.assertEqual([dim.dim_value for dim in proto.graph.output[0].type.tensor_type.shape.dim], [3, 2])
