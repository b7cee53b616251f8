"""What frit.ray does with requests and batches. It needs no Ray; ray_test.py has the rest."""

import json
import unittest

import frit
import ml_dtypes
import numpy as np
from frit import _serving
from numpy.testing import assert_array_equal
from support import DOUBLE, LOOKUP, SORT, session, strict_json

# Each has a dynamic first axis along which rows affect each other.
MIXING = {
    "sort": SORT,
    "softmax": "g (float[n] x) => (float[n] y) { y = Softmax(x) }",
    "time": "g (float[n] x) => (float[n] y) <int64 axis = {0}> { y = CumSum(x, axis) }",
    "int8": "g (float[n] x) => (float[n] y) { q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }",
}


def answers(server, *requests):
    return server.answer([server.tensors(feeds) for feeds in requests])


class Requests(unittest.TestCase):
    def test_by_default_none_changes_anothers_result(self):
        requests = [{"x": [0.3, 0.1]}, {"x": [900, -50]}]
        for name, graph in MIXING.items():
            model = session(graph)
            for server in (_serving.Server(model), _serving.Server(model, max_batch_size=1)):
                for feeds, answer in zip(requests, answers(server, *requests), strict=True):
                    assert_array_equal(answer["y"], model.run(None, feeds)[0], name)

    def test_they_are_joined_when_asked(self):
        first, second = answers(_serving.Server(session(LOOKUP), max_batch_size=4), {"x": [1]}, {"x": [3, 2]})
        self.assertEqual((first["y"].tolist(), second["y"].tolist(), first["rows"].tolist()), ([10], [30, 20], [3]))

    def test_a_bad_one_fails_alone(self):
        good, bad = answers(_serving.Server(session(LOOKUP), max_batch_size=4), {"x": [1]}, {"x": [9]})
        self.assertEqual(good["y"].tolist(), [10])
        self.assertIsInstance(bad, frit.InvalidArgument)


class Replies(unittest.TestCase):
    def test_numbers_that_json_lacks_are_strings_that_can_be_sent_back(self):
        server = _serving.Server(session("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
        [answer] = answers(server, {"x": [np.nan, -np.inf, np.inf, 1.5]})
        reply = strict_json(_serving.to_json(answer))
        self.assertEqual(reply, {"y": ["NaN", "Infinity", "-Infinity", -1.5]})
        assert_array_equal(answers(server, {"x": reply["y"]})[0]["y"], [np.nan, -np.inf, np.inf, 1.5])

    def test_every_kind_of_result_is_valid_json(self):
        results = {
            "scalar": (np.array(np.nan, np.float16), "NaN"),
            "bfloat16": (np.array([[1, np.inf]], ml_dtypes.bfloat16), [[1, "Infinity"]]),
            "float8": (np.array([np.nan], ml_dtypes.float8_e5m2), ["NaN"]),
            "int4": (np.array([-3], ml_dtypes.int4), [-3]),
            "complex": (np.complex64([complex(1, np.nan)]), [[1, "NaN"]]),
            "strings": (np.array(["é"], object), ["é"]),
            "sequence": ([np.float32([np.nan])], [["NaN"]]),
            "maps": ([{4: float("nan")}], [{"4": "NaN"}]),
            "none": (None, None),
        }
        reply = strict_json(_serving.to_json({name: result for name, (result, _) in results.items()}))
        self.assertEqual(reply, {name: expected for name, (_, expected) in results.items()})

    def test_the_strict_reader_refuses_what_python_writes(self):
        self.assertRaises(ValueError, strict_json, json.dumps([np.nan]))


class Batches(unittest.TestCase):
    def test_outputs_become_columns(self):
        rows = np.array([np.float32([1, 2]), np.float32([3, 4]), None], object)[:2]
        batch = _serving.predict(session(DOUBLE), ["y"], {"id": np.arange(2), "x": rows})
        self.assertEqual((list(batch), batch["y"].tolist()), (["id", "x", "y"], [[2, 4], [6, 8]]))

    def test_an_output_never_replaces_a_column(self):
        batch = {"x": np.float32([[1, 2]]), "y": np.float32([7])}
        self.assertRaisesRegex(
            frit.InvalidArgument, "'y' would replace", _serving.predict, session(DOUBLE), ["y"], batch
        )
