"""Block-quantised weights that a file spells in standard operators must stay packed."""

import itertools
import tempfile
import unittest
from pathlib import Path

import frit
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLUMNS, DEPTH, BLOCK = 37, 100, 32
BLOCKS = -(-DEPTH // BLOCK)
RANGES = {"INT2": (-2, 2), "UINT2": (0, 4), "INT4": (-8, 8), "UINT4": (0, 16), "INT8": (-128, 128), "UINT8": (0, 256)}
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, DEPTH), np.float32)


def model(nodes, weights, dtype=np.float32):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = [helper.make_tensor_value_info(name, kind, [3, None]) for name in "xy"]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    opsets = [helper.make_opsetid("", 25), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "g", ports[:1], ports[1:], tensors), opset_imports=opsets)


def load(source, **options):
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return frit.InferenceSession(source, frit.SessionOptions(**options))


def packed_products(session):
    return session.explain()["operators"].get("BlockQuantizedLinear", 0)


def dequantized(levels, has_zero_points, axis, dtype=np.float32, block=BLOCK):
    """A node that makes `w` with its blocks along `axis`, its operands, and the weight as [depth, columns]."""
    stored = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, levels))
    blocks = -(-DEPTH // block)
    operands = {
        "levels": RANDOM.integers(*RANGES[levels], (DEPTH, COLUMNS)).astype(stored),
        "scales": (RANDOM.uniform(-1, 1, (blocks, COLUMNS)) / RANGES[levels][1]).astype(dtype),
        "zero_points": (RANDOM.integers(*RANGES[levels], (blocks, COLUMNS)) * has_zero_points).astype(stored),
    }
    scales, zero_points = (operands[name].astype(float).repeat(block, 0)[:DEPTH] for name in ("scales", "zero_points"))
    weight = (operands["levels"].astype(float) - zero_points) * scales
    operands = {name: each.T if axis else each for name, each in list(operands.items())[: 2 + has_zero_points]}
    return helper.make_node("DequantizeLinear", list(operands), ["w"], axis=axis, block_size=block), operands, weight


class Dequantized(unittest.TestCase):
    def check(self, nodes, operands, expected, products, dtype=np.float32, x=X):
        session = load(model(nodes, operands, dtype))
        self.assertEqual(packed_products(session), products)
        [y] = session.run(None, {"x": x.astype(dtype)})
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-4 if dtype is np.float32 else 5e-2)

    def test_every_type_of_level_stays_packed(self):
        for levels, has_zero_points, dtype in itertools.product(RANGES, (False, True), (np.float32, np.float16)):
            with self.subTest(levels, has_zero_points=has_zero_points, dtype=dtype):
                node, operands, weight = dequantized(levels, has_zero_points, 0, dtype)
                self.check([node, helper.make_node("MatMul", ["x", "w"], ["y"])], operands, X @ weight, 1, dtype)

    def test_so_does_a_weight_that_is_stored_by_column(self):
        node, operands, weight = dequantized("INT4", True, 1)
        product = [helper.make_node("Transpose", ["w"], ["t"]), helper.make_node("MatMul", ["x", "t"], ["y"])]
        self.check([node, *product], operands, X @ weight, 1)
        bias = RANDOM.standard_normal(COLUMNS, np.float32)
        gemm = helper.make_node("Gemm", ["x", "w", "bias"], ["y"], transB=1)
        self.check([node, gemm], operands | {"bias": bias}, X @ weight + bias, 1)

    def test_other_blocks_and_products_are_expanded(self):
        product = helper.make_node("MatMul", ["x", "w"], ["y"])
        node, operands, weight = dequantized("INT4", True, 0, block=10)
        self.check([node, product], operands, X @ weight, 0)
        node, operands, weight = dequantized("INT4", True, 0)
        self.check([node, helper.make_node("Gemm", ["x", "w"], ["y"], alpha=0.5)], operands, X @ weight / 2, 0)
        # The blocks run along the result's columns.
        node, operands, weight = dequantized("INT4", True, 1)
        self.check([node, product], operands, X[:, :COLUMNS] @ weight.T, 0, x=X[:, :COLUMNS])


class Saved(unittest.TestCase):
    def setUp(self):
        self.saved = Path(self.enterContext(tempfile.TemporaryDirectory()), "saved.onnx")

    @staticmethod
    def product(output, bits=4, has_zero_points=False, accuracy_level=0, dtype=np.float32):
        operands = {
            f"{output}_levels": RANDOM.integers(0, 256, (COLUMNS, BLOCKS, BLOCK * bits // 8), np.uint8),
            f"{output}_scales": (RANDOM.uniform(-1, 1, (COLUMNS, BLOCKS)) / 2**bits).astype(dtype),
        }
        if has_zero_points:
            operands[f"{output}_zero_points"] = RANDOM.uniform(0, 2**bits, (COLUMNS, BLOCKS)).astype(dtype)
        settings = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": BLOCK, "accuracy_level": accuracy_level}
        return helper.make_node("MatMulNBits", ["x", *operands], [output], domain="com.microsoft", **settings), operands

    def test_a_product_is_loaded_as_it_was_saved(self):
        for case in itertools.product((2, 4, 8), (False, True), (0, 4), (np.float32, np.float16)):
            with self.subTest(case):
                node, operands = self.product("y", *case)
                feeds = {"x": X.astype(case[-1])}
                original = load(model([node], operands, case[-1]), optimized_model_filepath=self.saved)
                reloaded = load(self.saved)
                self.assertEqual(reloaded.explain()["operators"], original.explain()["operators"])
                np.testing.assert_array_equal(reloaded.run(None, feeds), original.run(None, feeds))

    def test_one_exact_product_keeps_all_exact(self):
        (exact, first), (rounding, second) = self.product("a"), self.product("b", accuracy_level=4)
        nodes = [exact, rounding, helper.make_node("Add", ["a", "b"], ["y"])]
        load(model(nodes, first | second), optimized_model_filepath=self.saved)
        next(each for each in rounding.attribute if each.name == "accuracy_level").i = 0
        reloaded = load(self.saved)
        self.assertEqual(packed_products(reloaded), 2)
        expected = load(model(nodes, first | second)).run(None, {"x": X})
        np.testing.assert_array_equal(reloaded.run(None, {"x": X}), expected)

    def test_an_edited_function_means_what_it_says(self):
        node, operands = self.product("y")
        load(model([node], operands), optimized_model_filepath=self.saved)
        edits = {(0, 4): [4, 0], 15: 7, 8: 7}  # The shifts, the mask and the zero point.
        for old, new in edits.items():
            with self.subTest(old):
                edited = onnx.load(self.saved)
                constants = [each.attribute[0].t for each in edited.functions[0].node if each.op_type == "Constant"]
                [tensor] = [each for each in constants if np.array_equal(numpy_helper.to_array(each), old)]
                tensor.CopyFrom(numpy_helper.from_array(np.array(new, numpy_helper.to_array(tensor).dtype)))
                self.assertEqual(packed_products(load(edited)), 0)
