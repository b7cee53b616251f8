import gc
import unittest

import frit
import numpy as np
import onnx
from numpy.testing import assert_array_equal
from support import DOUBLE, Exporter, session

X = np.float32([[1, 2], [3, 4]])


class Arrays(unittest.TestCase):
    def test_every_type_goes_in_and_out_as_onnx_holds_it(self):
        for name, code in onnx.TensorProto.DataType.items():
            if name in ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"):
                continue
            with self.subTest(name):
                dtype, kind = onnx.helper.tensor_dtype_to_np_dtype(code), name.lower()
                numbers = np.float32([1, -1 if name.startswith(("INT", "FLOAT4", "FLOAT8E4", "BF")) else 1])
                widen = session(f"g ({kind}[2] x) => (float[2] y) {{ y = Cast<to = 1>(x) }}")
                narrow = session(f"g (float[2] x) => ({kind}[2] y) {{ y = Cast<to = {code}>(x) }}")
                self.assertEqual(widen.get_inputs()[0].type, f"tensor({kind})")
                assert_array_equal(widen.run(None, {"x": numbers.astype(dtype)})[0], numbers)
                assert_array_equal(narrow.run(None, {"x": numbers})[0], numbers.astype(dtype), strict=True)

    def test_any_layout_gives_the_same_result(self):
        unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 2)
        layouts = [X.T, X[::-1], np.repeat(X, 2, 1)[:, ::2], np.broadcast_to(X[0], (3, 2)), X.astype(">f4"), unaligned]
        for given in [*layouts, X[:0], X.tolist(), Exporter(X.T), Exporter(X[::-1])]:
            expected = np.from_dlpack(given) if isinstance(given, Exporter) else np.asarray(given, np.float32)
            assert_array_equal(session(DOUBLE).run(None, {"x": given})[0], 2 * expected, strict=True)

    def test_scalars_keep_their_rank(self):
        negate = session("g (int32 x) => (int32 y) { y = Neg(x) }")
        for given in (3, np.int32(3), np.array(3, np.int32), Exporter(np.array(3, np.int32))):
            assert_array_equal(negate.run(None, {"x": given})[0], np.array(-3, np.int32), strict=True)
        for given in (3.5, 2**40):
            self.assertRaisesRegex(frit.InvalidArgument, "input 'x'", negate.run, None, {"x": given})

    def test_a_result_is_frits_own_memory_and_outlives_the_session(self):
        [result] = session(DOUBLE).run(None, {"x": X})
        gc.collect()
        self.assertFalse(result.flags.owndata)
        result += 1
        assert_array_equal(result, 2 * X + 1)

    def test_writing_to_a_result_changes_nothing_else(self):
        aliases = session(
            """g (float[n, 2] x) => (float[2] w, float[n, 2] same, float[n, 2] y, float[m] flat, int64[2] size)
               <float[2] w = {5, 6}, int64[1] all = {-1}>
               { same = Identity(x)  y = Neg(x)  flat = Reshape(y, all)  size = Shape(x) }"""
        )
        given = X.copy()
        for _ in range(2):
            expected = [[5, 6], X, -X, -X.ravel(), [2, 2]]
            for result, wanted in zip(aliases.run(None, {"x": given}), expected, strict=True):
                assert_array_equal(result, wanted)
                result[...] = 0

    def test_strings(self):
        join = session("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }")
        for given in (["é", ""], np.array(["é", ""]), np.array(["é".encode(), b""]), np.array(["é", ""], object)):
            assert_array_equal(join.run(None, {"x": given})[0], np.array(["éé", ""], object), strict=True)

    def test_other_objects_go_in_as_their_text(self):
        same = session("g (string[n, m] x) => (string[n, m] y) { y = Identity(x) }")
        given = np.array([[1, np.str_("a")], [None, "b\0c"]], object)
        self.assertEqual(same.run(None, {"x": given.T})[0].tolist(), [["1", "None"], ["a", "b\0c"]])
        with self.assertRaisesRegex(frit.InvalidArgument, "input 'x'.*surrogate"):
            same.run(None, {"x": np.array([["\ud800"]], object)})

    def test_each_row_becomes_a_dict_of_its_own(self):
        zipped = session(
            """g (float[n, 2] x) => (seq(map(string, float)) y) {
                 y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x)
               }"""
        )
        rows = np.array([[1, 2], [3, 4]], np.float32)
        self.assertEqual(zipped.run(["y"], {"x": rows}), [[{"a": 1, "b": 2}, {"a": 3, "b": 4}]])

    def test_sequences_and_optionals(self):
        grow = session("g (seq(float[n]) s, float[2] x) => (seq(float[n]) y) { y = SequenceInsert(s, x) }")
        [items] = grow.run(None, {"s": [[7], X.T[0]], "x": X[1]})
        self.assertEqual([item.tolist() for item in items], [[7], [1, 3], [3, 4]])
        has = session("g (optional(float) x) => (bool y) { y = OptionalHasElement(x) }")
        self.assertEqual([has.run(None, feeds)[0] for feeds in ({}, {"x": None}, {"x": 1})], [False, False, True])

    def test_maps(self):
        there_and_back = session(
            """g (map(string, float) x) => (seq(map(int64, float)) y) {
                 row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
                 y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 9]>(row)
               }"""
        )
        self.assertEqual(there_and_back.run(None, {"x": {"b": 2.5}}), [[{4: 0.0, 9: 2.5}]])

    def test_a_tensor_on_a_foreign_device_is_refused_with_advice(self):
        on_metal = Exporter(X)
        on_metal.__dlpack_device__ = lambda: (8, 0)
        self.assertRaisesRegex(frit.Unsupported, r"'x'.*\.cpu\(\)", session(DOUBLE).run, None, {"x": on_metal})


class OrtValues(unittest.TestCase):
    def test_describes_and_shares_its_array(self):
        array = X.copy()
        value = frit.OrtValue.ortvalue_from_numpy(array)
        self.assertEqual((value.shape(), value.data_type(), value.element_type()), ([2, 2], "tensor(float)", 1))
        value.update_inplace(-X)
        assert_array_equal(array, -X)
        self.assertRaises(frit.InvalidArgument, value.update_inplace, X[0])
        [result] = session(DOUBLE).run_with_ort_values(None, {"x": value})
        assert_array_equal(result.numpy(), -2 * X)


class Binding(unittest.TestCase):
    def setUp(self):
        self.session = session(DOUBLE)
        self.binding = self.session.io_binding()

    def test_buffers_are_read_and_written_at_each_run(self):
        x, y = X.copy(), np.zeros_like(X)
        self.binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        self.binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        for factor in (2, 4):
            self.session.run_with_iobinding(self.binding)
            assert_array_equal(y, factor * X)
            x *= 2
        self.assertEqual(self.binding.get_outputs()[0].data_ptr(), y.ctypes.data)

    def test_a_result_may_be_bound_as_the_next_input(self):
        self.binding.bind_cpu_input("x", X)
        self.binding.bind_output("y")
        self.session.run_with_iobinding(self.binding)
        self.binding.bind_ortvalue_input("x", self.binding.get_outputs()[0])
        self.session.run_with_iobinding(self.binding)
        assert_array_equal(self.binding.copy_outputs_to_cpu(), [4 * X])

    def test_mistakes(self):
        self.binding.bind_cpu_input("x", X)
        self.assertRaisesRegex(frit.InvalidArgument, "no results", self.binding.get_outputs)
        self.assertRaisesRegex(frit.InvalidArgument, "no output", self.session.run_with_iobinding, self.binding)
        self.assertRaisesRegex(frit.InvalidArgument, "address", self.binding.bind_input, "x", "cpu", 0, 1, [2], 0)
        self.binding.bind_ortvalue_output("y", frit.OrtValue.ortvalue_from_shape_and_type([1, 2], np.float32))
        with self.assertRaisesRegex(frit.InvalidArgument, r"float32\[2, 2\], but its buffer is float32\[1, 2\]"):
            self.session.run_with_iobinding(self.binding)


class OnADevice(unittest.TestCase):
    """The mock provider's memory stands in for a GPU's."""

    def setUp(self):
        self.session = session(DOUBLE)
        self.x = frit.OrtValue.ortvalue_from_numpy(X, "mock")

    def test_a_value_describes_itself(self):
        x = self.x
        self.assertEqual((x.device_name(), x.shape(), x.data_type()), ("mock", [2, 2], "tensor(float)"))
        self.assertEqual((x.element_type(), x.tensor_size_in_bytes(), x.__dlpack_device__()), (1, 16, (12, 0)))
        x.update_inplace(-X)
        assert_array_equal(x.numpy(), -X)

    def test_outputs_go_to_the_device_or_to_an_address_on_it(self):
        binding, y = self.session.io_binding(), frit.OrtValue.ortvalue_from_shape_and_type([2, 2], 1, "mock")
        binding.bind_input("x", "mock", 0, np.float32, [2, 2], self.x.data_ptr())
        binding.bind_output("y", "mock")
        self.session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", binding.get_outputs()[0])
        self.assertEqual(binding.get_outputs()[0].device_name(), "mock")
        binding.bind_output("y", "mock", 0, np.float32, [2, 2], y.data_ptr())
        self.session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_array_equal([y.numpy(), *binding.copy_outputs_to_cpu()], [4 * X, 4 * X])


class Limits(unittest.TestCase):
    def test_memory(self):
        limited = session(DOUBLE, memory_limit=4096)
        self.assertRaisesRegex(frit.OutOfMemory, "limit is 4096", limited.run, None, {"x": np.zeros((1024, 2), "f")})
        result = limited.run(None, {"x": X})
        limited.trim()
        self.assertEqual(limited.memory_used(), {"host": result[0].nbytes, "device": 0})

    def test_time(self):
        options = frit.RunOptions()
        options.timeout = 0
        self.assertRaisesRegex(frit.Fail, "stopped", session(DOUBLE).run, None, {"x": X}, options)
