import ctypes
import gc
import itertools
import tempfile
import threading
import unittest
import weakref
from pathlib import Path
from unittest import mock

import frit
import ml_dtypes
import numpy as np
from frit import OrtValue
from numpy.testing import assert_array_equal
from support import DOUBLE, Exporter, LegacyExporter, model, session

X = np.float32([[1, 2], [3, 4]])
TYPES = (np.float32, np.bool_, np.complex64, np.complex128, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2)
VERSIONED = {"max_version": (1, 0)}
READ_ONLY, IS_COPIED = 1, 2
CPU, MOCK = (1, 0), (12, 0)


class Managed(ctypes.Structure):
    """The start of DLManagedTensorVersioned."""

    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
    ]


def capsule_call(name, result, capsule, *texts):
    prototype = ctypes.PYFUNCTYPE(result, ctypes.py_object, *[ctypes.c_char_p] * len(texts))
    return prototype((f"PyCapsule_{name}", ctypes.pythonapi))(capsule, *texts)


def name_of(capsule):
    return capsule_call("GetName", ctypes.c_char_p, capsule).decode()


def managed(capsule):
    return Managed.from_address(capsule_call("GetPointer", ctypes.c_void_p, capsule, b"dltensor_versioned"))


def exported(value, **protocol):
    """The flags, the device, and whether the elements are the value's own."""
    capsule = value.__dlpack__(**VERSIONED, **protocol)
    tensor = managed(capsule)
    return tensor.flags, tuple(tensor.device), tensor.data == value.data_ptr()


class OnTheHost(unittest.TestCase):
    def test_both_kinds_of_capsule_share_the_elements(self):
        for dtype, exporter in itertools.product(TYPES, (Exporter, LegacyExporter)):
            value = OrtValue.ortvalue_from_numpy(X.astype(dtype))
            address, twin = value.data_ptr(), OrtValue.from_dlpack(exporter(value))
            del value
            gc.collect()
            self.assertEqual(twin.data_ptr(), address)
            assert_array_equal(twin.numpy(), X.astype(dtype), strict=True)

    def test_writes_go_through_in_both_directions(self):
        for exporter in (Exporter, LegacyExporter):
            array = X.copy()
            value = OrtValue.from_dlpack(exporter(array))
            value.update_inplace(-X)
            for view in [np.from_dlpack(value), np.from_dlpack(value)]:
                view *= 2
            assert_array_equal(array, -4 * X)

    def test_the_consumers_version_chooses_the_capsule_which_serves_once(self):
        value = OrtValue.ortvalue_from_numpy(X.copy())
        names = {None: "dltensor", (0, 8): "dltensor", (1, 0): "dltensor_versioned", (2, 0): "dltensor_versioned"}
        for version, name in names.items():
            capsule = value.__dlpack__(max_version=version)
            self.assertEqual(name_of(capsule), name)
            assert_array_equal(OrtValue.from_dlpack(capsule).numpy(), X)
            self.assertEqual(name_of(capsule), f"used_{name}")
            self.assertRaisesRegex(TypeError, "unused", OrtValue.from_dlpack, capsule)

    def test_the_elements_last_exactly_as_long_as_their_last_holder(self):
        for protocol, step, is_consumed in itertools.product(({}, VERSIONED), (1, 2), (False, True)):
            array = np.arange(4.0)
            watch = weakref.ref(array)
            view = array[::step]
            holder = (OrtValue.ortvalue_from_numpy(view) if step == 1 else view).__dlpack__(**protocol)
            del array, view
            holder = OrtValue.from_dlpack(holder) if is_consumed else holder
            is_copied = is_consumed and step == 2
            self.assertEqual(watch() is None, is_copied)
            del holder
            self.assertIsNone(watch())

    def test_a_consumer_may_call_the_deleter_on_any_thread_without_the_gil(self):
        array = X.copy()
        watch, capsule = weakref.ref(array), OrtValue.ortvalue_from_numpy(array).__dlpack__(**VERSIONED)
        del array
        tensor, used = managed(capsule), b"used_dltensor_versioned"
        capsule_call("SetName", ctypes.c_int, capsule, used)
        thread = threading.Thread(target=tensor.deleter, args=[ctypes.addressof(tensor)])
        thread.start()
        thread.join()
        self.assertIsNone(watch())

    def test_a_refused_capsule_is_left_to_its_producer(self):
        capsule = X.__dlpack__(**VERSIONED)
        managed(capsule).version[0] = 2
        self.assertRaisesRegex(frit.Unsupported, "version 1", OrtValue.from_dlpack, capsule)
        self.assertEqual(name_of(capsule), "dltensor_versioned")

    def test_any_strides_and_alignment_are_read(self):
        cube = np.arange(40 * 3 * 50).reshape(40, 3, 50)
        for dtype in (np.uint8, np.float16, np.float32, np.int64, np.complex128):
            array = cube.astype(dtype)
            unaligned = np.frombuffer(b"\0" + array.tobytes(), dtype, offset=1)
            broadcast = np.broadcast_to(array[:, :1, :1], array.shape)
            for given in (array.T, array[::-1, :, ::-3], array[:0].T, array[3, 1, 4, ...], broadcast, unaligned):
                assert_array_equal(OrtValue.from_dlpack(Exporter(given)).numpy(), given, strict=True)

    def test_copy_and_device_are_honoured_for_every_type(self):
        for dtype in TYPES:
            value = OrtValue.ortvalue_from_numpy(X.astype(dtype))
            self.assertEqual(exported(value, copy=False, dl_device=CPU), (0, CPU, True))
            self.assertEqual(exported(value, copy=True), (IS_COPIED, CPU, False))
            self.assertRaisesRegex(BufferError, "copy=False", exported, value, dl_device=(2, 0), copy=False)
            self.assertRaisesRegex(BufferError, "cannot export", exported, value, dl_device=(8, 0))
            self.assertRaisesRegex(ValueError, "only None", exported, value, stream=1)

    def test_another_byte_order_is_exported_as_a_copy(self):
        value = OrtValue.ortvalue_from_numpy(X.astype(">f4"))
        self.assertEqual(exported(value), (IS_COPIED, CPU, False))
        assert_array_equal(np.from_dlpack(value), X, strict=True)
        self.assertRaisesRegex(BufferError, "copy=False", exported, value, copy=False)

    def test_an_empty_tensor_has_no_address(self):
        value = OrtValue.ortvalue_from_numpy(X[:0])
        capsule = value.__dlpack__(**VERSIONED, copy=False)
        self.assertIsNone(managed(capsule).data)
        assert_array_equal(np.from_dlpack(value), X[:0], strict=True)

    def test_types_that_dlpack_lacks_are_buffer_errors(self):
        for array, copy in itertools.product((np.array(["a"]), np.ones(2, ml_dtypes.int4)), (None, True)):
            self.assertRaisesRegex(BufferError, "cannot hold", exported, OrtValue.ortvalue_from_numpy(array), copy=copy)


class ReadOnly(unittest.TestCase):
    """A write to these pages would end the process."""

    def setUp(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "x.npy")
        np.save(path, X)
        self.mapped = np.load(path, mmap_mode="r")

    def values(self):
        plain = OrtValue.ortvalue_from_numpy(self.mapped)
        halves = OrtValue.ortvalue_from_numpy_with_onnx_type(self.mapped.view(np.uint16), 16)
        sources = [self.mapped, Exporter(self.mapped), self.mapped.__dlpack__(**VERSIONED), plain, halves]
        return [plain, halves, *map(OrtValue.from_dlpack, sources)]

    def test_it_is_shared_and_never_written(self):
        for value in self.values():
            self.assertEqual(value.data_ptr(), self.mapped.ctypes.data)
            array = value.numpy()
            self.assertRaisesRegex(frit.InvalidArgument, "read-only", value.update_inplace, np.zeros_like(array))
            for view in (array, np.asarray(value)):
                self.assertRaises(ValueError, view.fill, 0)
                self.assertRaises(ValueError, view.setflags, write=True)

    def test_it_is_an_input_but_no_output(self):
        double = session(DOUBLE)
        for value in self.values():
            binding = double.io_binding()
            binding.bind_cpu_input("x", X)
            binding.bind_ortvalue_output("y", value)
            self.assertRaisesRegex(frit.InvalidArgument, "'y'.*read-only", double.run_with_iobinding, binding)
        assert_array_equal(double.run(None, {"x": Exporter(self.mapped)})[0], 2 * X)

    def test_it_is_exported_as_read_only_or_as_a_copy(self):
        for value in self.values():
            self.assertEqual(exported(value), (READ_ONLY, CPU, True))
            self.assertRaisesRegex(BufferError, "read-only", value.__dlpack__)
            self.assertEqual(exported(value, copy=True), (IS_COPIED, CPU, False))
            self.assertTrue(OrtValue.from_dlpack(value.__dlpack__(copy=True)).numpy().flags.writeable)
        self.assertFalse(np.from_dlpack(OrtValue.from_dlpack(Exporter(self.mapped))).flags.writeable)

    def test_a_result_that_passes_it_through_is_a_copy(self):
        identity = session("g (float[n, 2] x) => (float[n, 2] y) { y = Identity(x) }")
        [result] = identity.run_with_ort_values(None, {"x": Exporter(self.mapped)})
        result.update_inplace(-X)
        assert_array_equal([result.numpy(), self.mapped], [-X, X])


class OnADevice(unittest.TestCase):
    """The mock provider's memory stands in for a GPU's. Its streams do nothing, so the calls are watched."""

    STREAM = 0x7000

    def setUp(self):
        self.x = OrtValue.ortvalue_from_numpy(X, "mock")
        self.order, self.wait = (
            self.enterContext(mock.patch.object(frit._core, name, wraps=getattr(frit._core, name)))
            for name in ("order_streams", "synchronize_stream")
        )

    def run_asynchronously(self):
        double, options = frit.InferenceSession(model(DOUBLE)), frit.RunOptions()
        double._stream = self.STREAM  # As the CUDA provider's user_compute_stream sets it.
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        binding = double.io_binding()
        binding.bind_ortvalue_input("x", self.x)
        binding.bind_output("y", "mock")
        double.run_with_iobinding(binding, options)
        return binding

    def test_the_elements_are_shared_and_the_producer_is_told_the_stream(self):
        exporter = LegacyExporter(self.x)
        assert_array_equal(session(DOUBLE).run(None, {"x": exporter})[0], 2 * X)
        self.assertEqual(exporter.streams, [1])
        halves = OrtValue.ortvalue_from_numpy(X.astype(ml_dtypes.bfloat16), "mock")
        address, twin = halves.data_ptr(), OrtValue.from_dlpack(halves)
        del halves
        gc.collect()
        self.assertEqual(twin.data_ptr(), address)
        assert_array_equal(twin.numpy(), X.astype(ml_dtypes.bfloat16), strict=True)

    def test_copy_and_device_are_honoured(self):
        self.assertEqual(self.x.__dlpack_device__(), MOCK)
        self.assertEqual(exported(self.x, dl_device=MOCK, copy=False), (0, MOCK, True))
        self.assertEqual(exported(self.x, copy=True), (IS_COPIED, MOCK, False))
        self.assertEqual(exported(self.x, dl_device=CPU), (IS_COPIED, CPU, False))
        assert_array_equal(np.from_dlpack(self.x, device="cpu"), X)
        self.assertRaisesRegex(BufferError, "copy=False", exported, self.x, dl_device=CPU, copy=False)
        self.assertRaisesRegex(ValueError, "copy=False", np.asarray, self.x, copy=False)

    def test_read_only_stays_read_only(self):
        capsule = self.x.__dlpack__(**VERSIONED)
        managed(capsule).flags = READ_ONLY
        value, double = OrtValue.from_dlpack(capsule), session(DOUBLE)
        self.assertRaisesRegex(frit.InvalidArgument, "read-only", value.update_inplace, -X)
        self.assertEqual(exported(value), (READ_ONLY, MOCK, True))
        binding = double.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value)
        self.assertRaisesRegex(frit.InvalidArgument, "'y'.*read-only", double.run_with_iobinding, binding)
        assert_array_equal(self.x.numpy(), X)

    def test_the_consumers_stream_waits_for_an_asynchronous_run(self):
        [y] = self.run_asynchronously().get_outputs()
        for stream, waiting in {None: [1], 1: [1], 2: [2], 0x8000: [0x8000], self.STREAM: [], -1: []}.items():
            self.order.reset_mock()
            exported(y, stream=stream)
            self.assertEqual(self.order.mock_calls, [mock.call("mock:0", self.STREAM, each) for each in waiting])
        self.wait.assert_not_called()
        for stream in (0, -2, "1"):
            self.assertRaisesRegex(ValueError, "stream is", exported, y, stream=stream)

    def test_the_host_waits_before_it_reads_or_overwrites_what_such_a_run_uses(self):
        uses = [
            lambda y: assert_array_equal(y.numpy(), 2 * X),
            lambda y: exported(y, dl_device=CPU),
            lambda y: self.x.update_inplace(X),
        ]
        for use in uses:
            self.wait.reset_mock()
            use(*self.run_asynchronously().get_outputs())
            self.wait.assert_called_once_with("mock:0", self.STREAM)

    def test_another_session_follows_the_stream_of_its_input(self):
        [y] = self.run_asynchronously().get_outputs()
        assert_array_equal(session(DOUBLE).run(None, {"x": y})[0], 4 * X)
        self.order.assert_called_once_with("mock:0", self.STREAM, 1)

    def test_an_import_passes_its_producers_work_on(self):
        exported(OrtValue.from_dlpack(self.x), stream=0x8000)
        self.order.assert_called_once_with("mock:0", 1, 0x8000)

    def test_a_complete_tensor_needs_no_wait(self):
        binding = self.run_asynchronously()
        binding.synchronize_outputs()
        for value in (self.x, *binding.get_outputs()):
            exported(value, stream=0x8000)
        self.order.assert_not_called()
