"""Libraries of custom operators for ONNX Runtime, in `frit` and on its command line. test/dropin/ covers the rest."""

import os
import pickle
import subprocess
import tempfile
import unittest
from pathlib import Path

import frit
import numpy as np
import onnx
from numpy.testing import assert_array_equal

LIBRARY = os.environ["OPERATOR_LIBRARY"]
X = np.float32([1, -2, 3])
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "test": 1, "com.microsoft": 1]>
    g (float[n] x) => (float[n] y) <float[n] c, float[n] d> {
        a = test.Scale<factor = 2.0>(x)  b = com.microsoft.Gelu(a)  c, d = test.CopyAll(b, x)  y = Sub(c, d)
    }""").SerializeToString()


def options():
    result = frit.SessionOptions()
    result.register_custom_ops_library(LIBRARY)
    return result


class OperatorLibrary(unittest.TestCase):
    def test_serves_the_sessions_that_name_it_and_no_others(self):
        twice = options()
        twice.register_custom_ops_library(Path(LIBRARY))
        session = frit.InferenceSession(MODEL, twice)
        assert_array_equal(session.run(None, {"x": X}), [X + 10])
        assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, {"x": X}), [X + 10])
        self.assertTrue(session.compare({"x": X})["agrees"])
        with self.assertRaisesRegex(frit.Unsupported, "test.CopyAll, test.Scale"):
            frit.InferenceSession(MODEL)

    def test_a_bad_library_fails_at_once(self):
        for path, words in [("/no/such.so", "/no/such.so"), ("libm.so.6", "RegisterCustomOps"), ("", "empty")]:
            with self.subTest(path), self.assertRaisesRegex(frit.Fail, words):
                frit.SessionOptions().register_custom_ops_library(path)

    def test_the_command_line_saves_a_model_that_needs_the_same_library(self):
        with tempfile.TemporaryDirectory() as folder:
            source, saved = Path(folder, "model.onnx"), Path(folder, "saved.onnx")
            source.write_bytes(MODEL)
            program = Path(frit.__file__).parent / "bin/frit"
            command = [program, "optimize", source, "-o", saved, "--operator-library", LIBRARY]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            onnx.checker.check_model(saved)
            assert_array_equal(frit.InferenceSession(saved, options()).run(None, {"x": X}), [X + 10])
