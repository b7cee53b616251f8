import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import frit
import numpy as np
import onnx
from numpy.testing import assert_allclose, assert_array_equal
from support import DOUBLE, LOOKUP, model, session, zoo_case

X = np.float32([[1, 2], [3, 4]])
CPU = "CPUExecutionProvider"
COUNT_UP = """g (int64 steps, float x) => (float y) {
  y = Loop(steps, "", x) <body = step (int64 i, bool go, float a) => (bool again, float b) {
    again = Identity(go)
    one = Constant<value_float = 1.0>()
    b = Add(a, one)
  }>
}"""
ENDLESS = {"steps": 2**62, "x": 0}


class Running(unittest.TestCase):
    def test_gives_the_outputs_that_are_asked_for_in_their_order(self):
        both = session("g (float[n, 2] x) => (float[n, 2] a, float[n, 2] b) { a = Neg(x)  b = Add(x, x) }")
        assert_array_equal(both.run(None, {"x": X}), [-X, 2 * X])
        assert_array_equal(both.run([], {"x": X}), [-X, 2 * X])
        assert_array_equal(both.run(output_names=["b", "a"], input_feed={"x": X}), [2 * X, -X])

    def test_outputs_that_are_not_asked_for_are_not_computed(self):
        lookup, feeds = session(LOOKUP), {"x": np.int64([99])}
        self.assertRaisesRegex(frit.InvalidArgument, "99", lookup.run, None, feeds)
        assert_array_equal(lookup.run(["rows", "rows"], feeds), [[1], [1]])
        binding = lookup.io_binding()
        binding.bind_cpu_input("x", feeds["x"])
        binding.bind_output("rows")
        lookup.run_with_iobinding(binding)
        assert_array_equal(binding.copy_outputs_to_cpu(), [[1]])

    def test_mistakes_say_what_the_model_expects(self):
        double = session(DOUBLE)
        for outputs, feeds, words in [
            (None, {}, "'x' is missing"),
            (None, {"x": X, "z": X}, "no input 'z'"),
            (None, {"x": X.astype(np.float64)}, r"float64\[2, 2\], but the model expects float32\[n, 2\]"),
            (None, {"x": [[1, 2], [3]]}, "input 'x'"),
            (None, {"x": object()}, "input 'x'"),
            (None, {"x": np.zeros(2, "datetime64[s]")}, "input 'x'.*datetime64"),
            (["z"], {"x": X}, "no output 'z'; it gives y"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(frit.InvalidArgument, words):
                double.run(outputs, feeds)

    def test_dimensions_of_one_name_may_differ_in_a_model_from_bytes(self):
        joined = session("g (float[n] a, float[n] b) => (int64[1] y) { c = Concat<axis = 0>(a, b) y = Shape(c) }")
        feeds = {"a": np.ones(2, np.float32), "b": np.ones(5, np.float32)}
        self.assertEqual(joined.run(None, feeds)[0].tolist(), [7])
        self.assertTrue(joined.compare(feeds)["agrees"])

    def test_load_failures_are_also_pythons_own_exceptions(self):
        self.assertRaises(FileNotFoundError, frit.InferenceSession, "no such model.onnx")
        self.assertRaises(ValueError, frit.InferenceSession, b"not a model")
        self.assertRaises(ValueError, frit.InferenceSession, "a\0b")
        self.assertRaises(TypeError, frit.InferenceSession, 3)
        self.assertRaisesRegex(NotImplementedError, "Unheard", session, "g (float x) => (float y) { y = Unheard(x) }")

    def test_threads_share_a_session(self):
        double = session(DOUBLE)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda k: double.run(None, {"x": X * k})[0], range(200)))
        assert_array_equal(results, [2 * X * k for k in range(200)])

    def test_run_async_calls_back_with_results_or_an_error(self):
        calls = queue.Queue()
        session(DOUBLE).run_async(None, {"x": X}, lambda *call: calls.put(call), "mine")
        results, user_data, error = calls.get(timeout=60)
        assert_array_equal(results, [2 * X])
        self.assertEqual((user_data, error), ("mine", ""))
        session(DOUBLE).run_async(None, {}, lambda *call: calls.put(call), None)
        self.assertIn("missing", calls.get(timeout=60)[2])

    # The timers below can fire only because a run lets go of the GIL.

    def test_terminate_stops_a_run_from_another_thread(self):
        counter, options = session(COUNT_UP), frit.RunOptions()
        threading.Timer(0.05, setattr, (options, "terminate", True)).start()
        self.assertRaisesRegex(frit.Fail, "stop", counter.run, None, ENDLESS, options)
        options.terminate = False
        self.assertEqual(counter.run(None, {"steps": 3, "x": 1}, options), [4])

    def test_ctrl_c_stops_a_run(self):
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        counter = session(COUNT_UP)
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            counter.run(None, ENDLESS)
        self.assertEqual(counter.run(None, {"steps": 3, "x": 1}), [4])

    def test_python_exits_cleanly_while_a_daemon_thread_runs(self):
        script = (
            "import threading, time, session_test as t\n"
            "counter = t.session(t.COUNT_UP)\n"
            "def work():\n"
            "    while True: counter.run(None, {'steps': 1000, 'x': 0})\n"
            "threading.Thread(target=work, daemon=True).start()\n"
            "time.sleep(0.1)"
        )
        result = subprocess.run([sys.executable, "-Bc", script], cwd=Path(__file__).parent, capture_output=True)
        self.assertEqual((result.returncode, result.stderr), (0, b""))


class Describing(unittest.TestCase):
    def test_ports(self):
        loaded = session(
            """g (double[batch, 3, ?] x, seq(int64[2]) s, optional(bool) o, float[1] w = {2})
               => (double[batch, 3, ?] y, float[1] v) { y = Neg(x)  v = Neg(w) }"""
        )
        self.assertEqual(
            [(port.name, port.type, port.shape) for port in loaded.get_inputs()],
            [
                ("x", "tensor(double)", ["batch", 3, None]),
                ("s", "seq(tensor(int64))", []),
                ("o", "optional(tensor(bool))", []),
            ],
        )
        self.assertEqual([port.name for port in loaded.get_overridable_initializers()], ["w"])
        self.assertEqual(loaded.get_outputs()[1], frit.NodeArg("v", "tensor(float)", [1]))

    def test_containers_are_described_to_their_leaves(self):
        loaded = session(
            """g (map(string, double) m, optional(seq(int32[1])) o, float[n, 1] x) => (seq(map(int64, float)) y)
               { y = ai.onnx.ml.ZipMap<classlabels_int64s = [1]>(x) }"""
        )
        self.assertEqual(
            [port.type for port in loaded.get_inputs()[:2] + loaded.get_outputs()],
            ["map(string,tensor(double))", "optional(seq(tensor(int32)))", "seq(map(int64,tensor(float)))"],
        )

    def test_metadata(self):
        header = ', producer_name: "me", domain: "here", doc_string: "é", model_version: 7, metadata_props: ["k": "v"]'
        proto = onnx.load_from_string(model(DOUBLE, header))
        proto.graph.doc_string = "doubles"
        self.assertEqual(
            frit.InferenceSession(proto.SerializeToString()).get_modelmeta(),
            frit.ModelMetadata("me", "g", "here", "é", "doubles", 7, {"k": "v"}),
        )


class Options(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(warnings.catch_warnings(action="error"))

    def test_an_unavailable_provider_before_the_cpu_warns_once(self):
        with warnings.catch_warnings(record=True, action="default") as caught:
            for _ in range(2):
                loaded = frit.InferenceSession(model(DOUBLE), providers=["TensorrtExecutionProvider", "Other", CPU])
        self.assertEqual([warning.filename for warning in caught], [__file__])
        self.assertEqual(loaded.get_providers(), [CPU])

    def test_an_unavailable_provider_alone_is_an_error(self):
        with self.assertRaisesRegex(frit.Unsupported, f"Add '{CPU}'"):
            frit.InferenceSession(model(DOUBLE), providers=["TensorrtExecutionProvider"])

    def test_needless_options_pass_in_silence(self):
        options = frit.SessionOptions()
        options.enable_mem_pattern, options.inter_op_num_threads = False, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        loaded = frit.InferenceSession(model(DOUBLE), options, [(CPU, {"enable_cuda_graph": True, "device_id": 0})])
        self.assertEqual(loaded.get_provider_options(), {CPU: {"enable_cuda_graph": "True", "device_id": "0"}})

    def test_options_that_are_not_honoured_warn(self):
        self.assertWarnsRegex(UserWarning, "odd", frit.SessionOptions().add_session_config_entry, "odd", "1")
        self.assertWarnsRegex(UserWarning, "odd", frit.InferenceSession, model(DOUBLE), None, [CPU], [{"odd": 1}])

    def test_wrong_options_are_refused(self):
        self.assertRaises(AttributeError, setattr, frit.SessionOptions(), "intra_op_threads", 1)
        self.assertRaisesRegex(frit.InvalidArgument, "bfloat16", session, DOUBLE, precision="half-ish")
        self.assertRaisesRegex(frit.InvalidArgument, "thread", session, DOUBLE, intra_op_num_threads=-1)
        self.assertRaisesRegex(
            frit.InvalidArgument, "1 names, 0", frit.SessionOptions().add_external_initializers, ["w"], []
        )

    def test_a_dimension_can_be_fixed(self):
        options = frit.SessionOptions()
        options.add_free_dimension_override_by_name("n", np.int64(5))
        options.add_free_dimension_override_by_name("of another model", 1)
        options.add_free_dimension_override_by_denotation("DATA_CHANNEL", 3)
        proto = onnx.load_from_string(model("g (float[n, c] x) => (float[n, c] y) { y = Neg(x) }"))
        proto.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
        self.assertEqual(frit.InferenceSession(proto.SerializeToString(), options).get_inputs()[0].shape, [5, 3])

    def test_denormals_are_zero_only_in_the_runs_of_a_session_that_asks(self):
        tiny = np.full((1 << 17, 2), 1e-40, np.float32)  # Enough for every thread.
        by_entry = frit.SessionOptions()
        by_entry.add_session_config_entry("session.set_denormal_as_zero", "1")
        for options in (frit.SessionOptions(flush_denormals=True), by_entry):
            (flushed,) = frit.InferenceSession(model(DOUBLE), options).run(None, {"x": tiny})
            self.assertFalse(flushed.view(np.int32).any())
            (kept,) = session(DOUBLE).run(None, {"x": tiny})
            assert_array_equal(kept.view(np.int32), 2 * tiny.view(np.int32))

    def test_a_seed_repeats_the_sequence_of_runs(self):
        def draws(**options):
            noise = session("g (float[n] x) => (float[n] y) { y = RandomUniformLike(x) }", **options)
            return [noise.run(None, {"x": np.zeros(size, np.float32)})[0][0] for size in (1, 2, 1)]

        self.assertEqual(draws(seed=1), draws(seed=1))
        self.assertEqual(len({*draws(seed=1), *draws(seed=2)}), 6)
        self.assertNotEqual(draws(), draws())

    def test_profiling_writes_the_runs_until_it_is_ended(self):
        loaded = session(DOUBLE, enable_profiling=True, profile_file_prefix=self.folder / "trace")
        self.assertTrue(loaded.compare({"x": X})["agrees"])
        loaded.run(None, {"x": X})
        self.assertGreater(loaded.get_profiling_start_time_ns(), 0)
        path = Path(loaded.end_profiling())
        self.assertEqual(list(self.folder.iterdir()), [path])
        self.assertIn("Node", [event["cat"] for event in json.loads(path.read_text())])
        self.assertEqual((loaded.end_profiling(), session(DOUBLE).end_profiling()), ("", ""))

    def test_bytes_find_their_external_data(self):
        proto = onnx.load_from_string(model("g (float[2] x) => (float[2] y) { y = Add(x, w) }"))
        proto.graph.initializer.append(onnx.numpy_helper.from_array(X[1], "w"))
        onnx.save(proto, self.folder / "model.onnx", save_as_external_data=True, size_threshold=0)
        options = frit.SessionOptions()
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(self.folder))
        options.optimized_model_filepath = str(self.folder / "saved.onnx")
        loaded = frit.InferenceSession((self.folder / "model.onnx").read_bytes(), options)
        for each in (loaded, frit.InferenceSession(self.folder / "saved.onnx")):
            assert_array_equal(each.run(None, {"x": X[0]}), [[4, 6]])

    def test_the_optimized_model_is_saved(self):
        session(DOUBLE, optimized_model_filepath=str(self.folder / "saved.onnx"))
        assert_array_equal(frit.InferenceSession(self.folder / "saved.onnx").run(None, {"x": X}), [2 * X])

    def test_pickles_with_its_options_from_bytes_or_a_relative_path(self):
        (self.folder / "model.onnx").write_bytes(model(DOUBLE))
        for source in (model(DOUBLE), "model.onnx"):
            with chdir(self.folder):
                pickled = pickle.dumps(frit.InferenceSession(source, frit.SessionOptions(intra_op_num_threads=3)))
            restored = pickle.loads(pickled)
            assert_array_equal(restored.run(None, {"x": X}), [2 * X])
            self.assertEqual(restored.get_session_options().intra_op_num_threads, 3)


class Weights(unittest.TestCase):
    def setUp(self):
        proto = onnx.load_from_string(model("g (float[2] x) => (float[2] y) { y = Add(x, w) }"))
        weight = proto.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL)
        weight.external_data.add(key="location", value="weights")
        self.model, self.options = proto.SerializeToString(), frit.SessionOptions()

    def check(self, loaded):
        assert_array_equal(loaded.run(None, {"x": X[0]}), [[4, 6]])

    def test_an_initializer_serves_the_models_that_have_it(self):
        self.options.add_initializer("w", frit.OrtValue.ortvalue_from_numpy(X[1]))
        self.check(pickle.loads(pickle.dumps(frit.InferenceSession(self.model, self.options))))
        assert_array_equal(frit.InferenceSession(model(DOUBLE), self.options).run(None, {"x": X}), [2 * X])
        self.options.add_initializer("w", X)
        self.assertRaisesRegex(frit.InvalidArgument, "'w'", frit.InferenceSession, self.model, self.options)

    def test_external_initializers_are_required_and_copied(self):
        self.options.add_external_initializers(["w"], [frit.OrtValue.ortvalue_from_numpy(weight := X[1].copy())])
        self.assertRaisesRegex(frit.InvalidArgument, "'w'", frit.InferenceSession, model(DOUBLE), self.options)
        loaded = frit.InferenceSession(self.model, self.options)
        weight[:] = 0
        self.check(loaded)

    def test_files_in_memory_are_copied(self):
        add, file = self.options.add_external_initializers_from_files_in_memory, bytearray(X[1].tobytes())
        self.assertRaisesRegex(frit.InvalidArgument, "has 8 bytes", add, ["weights"], [file], [9])
        add(["weights"], [file], [8])
        loaded = frit.InferenceSession(self.model, self.options)
        file[:] = bytes(1)
        self.check(loaded)


class Labelled(frit.InferenceSession):
    def __init__(self, label):
        super().__init__(model(DOUBLE))
        self.label = label


class WithOwnState(Labelled):
    def __getstate__(self):
        return {"label": self.label}

    def __setstate__(self, state):
        self.__init__(state["label"])


class Subclasses(unittest.TestCase):
    def test_survive_pickling(self):
        for kind in (Labelled, WithOwnState):
            restored = pickle.loads(pickle.dumps(kind("mine")))
            self.assertEqual((type(restored), restored.label), (kind, "mine"))
            assert_array_equal(restored.run(None, {"x": X}), [2 * X])


class Bert(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        case = zoo_case("bert_sdpa_dyn18", cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.path = case / "model.onnx"
        tensors = map(onnx.load_tensor, sorted(case.glob("test_data_set_0/*.pb")))
        *inputs, cls.expected = list(map(onnx.numpy_helper.to_array, tensors))[:4]
        cls.feeds = dict(zip(["input_ids", "attention_mask", "token_type_ids"], inputs, strict=True))

    def load(self, **options):
        return frit.InferenceSession(self.path, frit.SessionOptions(**options))

    def test_the_level_decides_what_is_fused_but_not_the_result(self):
        for level in frit.GraphOptimizationLevel:
            loaded = self.load(graph_optimization_level=level)
            self.assertEqual(loaded.explain()["operators"].get("Attention", 0), 2 if level > 1 else 0)
            assert_allclose(loaded.run(None, self.feeds)[0], self.expected, atol=1e-4)

    def test_compare_sees_the_rounding_of_a_lower_precision(self):
        self.assertTrue(self.load().compare(self.feeds, 1e-4)["agrees"])
        half = self.load(precision="bf16")
        self.assertTrue(half.compare(self.feeds)["agrees"])
        self.assertIsNotNone(half.compare(self.feeds, 1e-4)["first_divergence"])

    def test_profile_times_the_nodes(self):
        self.assertIn("Attention", str(self.load().profile(self.feeds)["traceEvents"]))
