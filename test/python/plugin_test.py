"""Plugins from Python, through `frit` and through the drop-in package."""

import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frit
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.testing import assert_allclose

EXAMPLE, DEVICE, CPU = "ExampleExecutionProvider", "DeviceExecutionProvider", "CPUExecutionProvider"
PATHS = {name: f"{os.environ['PLUGINS']}/libonnxruntime_providers_{name}.so" for name in ("example", "device")}
MODEL = onnx.parser.parse_model(
    """<ir_version: 10, opset_import: ["": 21]>
    g (float[n] x) => (float[n] y) { a = Add(x, x) t = Tanh(a) s = Sin(t) y = Add(s, a) }"""
).SerializeToString()
X = np.float32([0.5, -1, 2])


def check(session, x=X):
    assert_allclose(session.run(None, {"x": x})[0], np.sin(np.tanh(2 * x)) + 2 * x, rtol=1e-5)
    return session.explain()["placement"]


class Plugins(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        frit.register_execution_provider_library("mine", PATHS["example"])
        self.addCleanup(frit.unregister_execution_provider_library, "mine")

    def options(self, package, settings):
        options = package.SessionOptions()
        options.add_provider_for_devices(
            [each for each in package.get_ep_devices() if each.ep_name == EXAMPLE], settings
        )
        return options

    def test_the_calls_of_onnx_runtime(self):
        for package in frit, onnxruntime:
            first, *_, last = package.get_ep_devices()
            self.assertEqual((first.ep_name, last.ep_vendor), (CPU, "Example"))
            self.assertEqual(last.device.type, package.OrtHardwareDeviceType.CPU)
            self.assertEqual(package.get_available_providers()[-2:], [EXAMPLE, CPU])
            session = package.InferenceSession(MODEL, self.options(package, {"skip": "Tanh"}))
            self.assertEqual(session.get_provider_options(), {EXAMPLE: {"skip": "Tanh"}, CPU: {}})
            self.assertEqual(check(session)[EXAMPLE], 2)
            self.assertEqual(check(pickle.loads(pickle.dumps(session)))[EXAMPLE], 2)

    def test_a_list_of_providers_takes_names_and_paths_in_order(self):
        for providers, placement in (
            ([EXAMPLE], {EXAMPLE: 3, "cpu": 1}),
            (["mine", PATHS["device"]], {EXAMPLE: 3, "cpu": 1}),
            ([PATHS["device"], "mine:0"], {DEVICE: 2, EXAMPLE: 1, "cpu": 1}),
        ):
            session = frit.InferenceSession(MODEL, providers=providers)
            self.assertEqual(check(session), placement)
        self.assertEqual(session.get_providers(), [DEVICE, EXAMPLE, CPU])

    def test_a_session_outlives_the_registration(self):
        frit.register_execution_provider_library("other", PATHS["device"])
        session = frit.InferenceSession(MODEL, providers=[DEVICE])
        with self.assertRaisesRegex(frit.InvalidArgument, "already registered as 'other'"):
            frit.register_execution_provider_library("other", PATHS["example"])
        frit.unregister_execution_provider_library("other")
        self.assertNotIn(DEVICE, frit.get_available_providers())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda size: check(session, np.linspace(1, 2, size, dtype=np.float32)), range(1, 200)))

    def test_a_context_model(self):
        (self.folder / "m.onnx").write_bytes(MODEL)
        options = self.options(onnxruntime, {})
        options.add_session_config_entry("ep.context_enable", "1")
        check(onnxruntime.InferenceSession(self.folder / "m.onnx", options))
        self.assertEqual(check(frit.InferenceSession(self.folder / "m_ctx.onnx", providers=["mine"]))[EXAMPLE], 2)
        with self.assertRaisesRegex(frit.InvalidArgument, "ep.context_file_path"):
            onnxruntime.InferenceSession(MODEL, options)

    def test_a_package_from_pip_goes_by_its_name(self):
        package = self.folder / "onnxruntime_ep_device"
        package.mkdir()
        (library := package / Path(PATHS["device"]).name).symlink_to(PATHS["device"])
        (package / "__init__.py").write_text(f"def get_library_path(): return {str(library)!r}")
        (self.folder / "m.onnx").write_bytes(MODEL)

        def python(*words):
            return subprocess.run([sys.executable, *words], cwd=self.folder, capture_output=True, check=True).stdout

        self.assertIn(b"2 on " + DEVICE.encode(), python("-m", "frit", "explain", "m.onnx", "--provider", "device"))
        program = (
            "import frit; frit.InferenceSession('m.onnx'); frit.get_ep_devices();"
            "assert 'frit_plugins' not in open('/proc/self/maps').read();"
            "print(frit.InferenceSession('m.onnx', providers=['device']).get_providers())"
        )
        self.assertIn(DEVICE.encode(), python("-c", program))
