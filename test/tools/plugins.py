"""Plugins through the frit command: `example`, which compiles regions, and `device`, which has kernels and a memory."""

import os
import shutil
import tarfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from command import Case
from numpy.testing import assert_allclose

PLUGINS = Path(os.environ["FRIT_PLUGIN_PATH"])
EXAMPLE, DEVICE = "ExampleExecutionProvider", "DeviceExecutionProvider"
OTHER_DOMAINS = '<ir_version: 10, opset_import: ["": 21, "test": 1]>'
X = np.float32([[1, -2, 3], [-4, 5, -6]])
W = np.float32([10, 20, 30])
# Both plugins take the Adds. Neither takes Sin, so no one region can have them both.
DIAMOND = "g (float[n, 3] x) => (float[n, 3] y) { a = Add(x, w) s = Sin(a) y = Add(a, s) }"


class PluginCase(Case):
    def check(self, provider, expected, **inputs):
        """Gives what `explain` reports."""
        assert_allclose(self.output(f"model.onnx --provider {provider}", **inputs), expected, rtol=1e-5)
        return self.report(f"explain model.onnx --provider {provider}", **inputs)

    def assert_fails(self, command, *words, status=1):
        message = self.frit(command, status).stderr
        for word in words:
            self.assertIn(word, message)


class Regions(PluginCase):
    def test_each_kind_takes_its_nodes_and_leaves_the_rest(self):
        self.model(DIAMOND, w=W)
        for provider, name in ("example", EXAMPLE), ("device", DEVICE):
            report = self.check(provider, X + W + np.sin(X + W), x=X)
            taken = [(node["node"], node["provider"]) for node in report["assignments"]]
            self.assertEqual(taken, [("a", name), ("s", "cpu"), ("y", name)])
            self.assertEqual([region["nodes"] for region in report["regions"]], [1, 1])
            self.assertTrue(self.report(f"compare model.onnx --provider {provider}", x=X)["agrees"])
            self.assert_fails(f"run model.onnx --provider {provider} --strict", f"{name} cannot run Sin")
        copies = [f"{copy['value']} to {copy['to']}" for copy in report["copies"]]
        self.assertEqual(copies, ["x to device", "a to host", "a to device", "s to device", "y to host"])
        text = self.frit("explain model.onnx --provider device").stdout
        self.assertRegex(text, f"On {DEVICE}\n  2 Add\nOn cpu\n  1 Sin\n")
        self.assertIn(f"Region node '{DEVICE}_0'", self.frit("explain model.onnx --provider device --dot").stdout)

    def test_the_passes_work_on_the_rest(self):
        self.model(
            "g (float[n, 3] x) => (y) { p = MatMul(x, m) s = Sigmoid(p) h = Mul(p, s) y = Tanh(h) }", m=np.diag(W)
        )
        expected = np.tanh(X / 50 * W / (1 + np.exp(-X / 50 * W)))
        self.assertEqual(self.check("example", expected, x=X / 50)["placement"][EXAMPLE], 2)
        report = self.check("example --provider-option skip=Mul", expected, x=X / 50)
        self.assertEqual((report["placement"][EXAMPLE], report["rewrites"]["fuse_silu"]), (1, 1))

    def test_a_plugin_sees_the_file_with_its_constants_folded(self):
        self.model(
            """<ir_version: 7, opset_import: ["": 11]> g (float[n, 3] x, bool c) => (y) {
              t = Neg(w)  unread = Abs(x)  a = Add(x, t)  s = Softmax(a)
              y = If<then_branch = yes () => (p) { p = Unsqueeze<axes = [0]>(s) },
                     else_branch = no () => (q) { q = Unsqueeze<axes = [1]>(s) }>(c) }""",
            w=W,
        )
        self.assert_fails(
            "run model.onnx --provider device --provider-option fault=spell",
            ": a=Add-7(x)(t!) s=Softmax-11<axis>(a) y=If-11<else_branch><then_branch>(c)"
            "{q=Unsqueeze-11<axes>(s^) }{p=Unsqueeze-11<axes>(s^) }",
        )

    def test_shapes_are_known_past_an_operator_that_is_only_a_decomposition(self):
        self.model("g (float[2, 3, 1] x) => (y) { m = GlobalMaxPool(x)  s = Shape(m)  y = Reshape(x, s) }")
        spell = "run model.onnx --provider device --provider-option fault=spell"
        self.assert_fails(spell, ": y=Reshape-21<allowzero>(x)(s!)")

    def test_kernels_match_by_version_and_type_and_get_defaults(self):
        graph = "g ({0}[n, 3] x) => (y) {{ a = Add(x, x) y = LeakyRelu(a) }}"
        for opset, dtype, taken in (21, "float", 2), (13, "float", 1), (21, "double", 0):
            self.model(f'<ir_version: 10, opset_import: ["": {opset}]>' + graph.format(dtype))
            report = self.check("device", np.where(X < 0, 0.02, 2) * X, x=X.astype("f" if taken else "d"))
            self.assertEqual(report["placement"].get(DEVICE, 0), taken)

    def test_shape_arithmetic_cuts_no_region_and_is_not_a_fallback(self):
        self.model(
            """g (float[n, 3] x) => (y) <int64[1] zero = {0}, int64[2] rest = {1, 3}> {
              a = Add(x, w)  s = Shape(a)  rows = Gather(s, zero)  target = Concat<axis = 0>(rows, rest)
              r = Reshape(a, target)  y = Add(r, r) }""",
            w=W,
        )
        report = self.check("device --strict", 2 * (X + W)[:, None], x=X)
        self.assertEqual([region["nodes"] for region in report["regions"]], [3])
        self.check("device", np.zeros((0, 1, 3)), x=X[:0])

    def test_bodies_are_offered_too(self):
        self.model(
            """g (float[n, 3] x) => (y) <int64 count = {3}> {
              y = Loop<body = b (int64 i, bool c, float[n, 3] v) => (bool d, z) {
                d = Identity(c)  s = Sin(v)  a = Add(s, x)  z = Add(a, w) }>(count, , x) }""",
            w=W,
        )
        expected = X
        for _ in range(3):
            expected = np.sin(expected) + X + W
        for provider, name in ("example", EXAMPLE), ("device", DEVICE):
            self.assertEqual(self.check(provider, expected, x=X)["placement"][name], 2)

    def test_the_decoder_of_a_search_is_not_offered(self):
        case = "contrib/GreedySearch_plain_fixed"
        with tarfile.open(Path(__file__).parents[1] / "contrib_ops/cases.tar.xz") as archive:
            archive.extractall(self.folder, (each for each in archive if each.name.startswith(case)), filter="data")
        self.frit(f"test {case} --provider example")

    def test_an_operator_that_frit_lacks(self):
        self.model(OTHER_DOMAINS + "g (float[n, 3] x) => (y) <float[1, 3] t> { t = test.Twice(x) y = Neg(t) }")
        self.check("device", -2 * X, x=X)
        self.assert_fails("run model.onnx --provider example", f"operators: test.Twice, which {EXAMPLE} did not take")
        self.model(OTHER_DOMAINS + "g (float[n, 3] x) => (y) { t = test.Twice(x) y = Neg(t) }")
        self.assert_fails("run model.onnx --provider device", "test.Twice", "declares the type of 't'")

    def test_inputs_that_break_their_declarations(self):
        self.model("g (float[n, 3] x, float[n, 3] z) => (y) { a = Add(x, z) y = Sin(a) }")
        self.check("example", np.sin(X + X[:1]), x=X, z=X[:1])

    def test_the_memory_limit_covers_the_device(self):
        self.model("g (float[n, 3] x) => (y) { a = Add(x, x) b = Add(a, x) y = Add(a, b) }")
        self.assert_fails("run model.onnx --provider device --dim n=100000 --memory-limit 3MB", "limit")


class Saving(PluginCase):
    def test_a_compiled_model_needs_its_plugin_and_no_compiler(self):
        self.model(DIAMOND, "source.onnx", w=W)
        self.frit("compile source.onnx --provider example -o model.onnx")
        saved = onnx.load(self.folder / "model.onnx")
        self.assertEqual([node.op_type for node in saved.graph.node], ["EPContext", "Sin", "EPContext"])
        self.check("example --provider-option skip=Add", X + W + np.sin(X + W), x=X)
        # That the plugin is installed, and the model names it, loads nothing.
        self.assert_fails("run model.onnx", "EPContext", "compiled by a plugin")
        self.assert_fails("run model.onnx --provider device", f"{DEVICE} did not take")

    def test_only_a_compiler_compiles(self):
        self.model(DIAMOND, w=W)
        self.assert_fails("compile model.onnx -o out.onnx", "only a plugin")
        self.assert_fails("compile model.onnx --provider device -o out.onnx", f"{DEVICE} compiled no part")
        self.assert_fails("compile model.onnx --provider example -o model.onnx", "choose another name")
        self.assertFalse((self.folder / "out.onnx").exists())
        self.frit("optimize model.onnx --provider example -o out.onnx")
        assert_allclose(self.output("out.onnx", x=X), X + W + np.sin(X + W), rtol=1e-5)


class Faults(PluginCase):
    def test_each_names_the_plugin(self):
        self.model(DIAMOND, w=W)
        for fault, words in {
            "create": "asked to fail in create",
            "claim": "asked to fail in claim",
            "fuse": "its claims make a cycle, at or before the group that starts with Add node 'a'",
            "greed": "Sin node 's': it claims the node, but has no kernel",
            "run": "Add node 'a': asked to fail in run",
            "silence": "did not write output 0",
            "shape": "gave 'a' as float32[1, 3, 1], expected float32[n, 3]",
        }.items():
            self.assert_fails(f"run model.onnx --provider device --provider-option fault={fault}", DEVICE, words)

    def test_a_library_that_cannot_be_used_says_why(self):
        self.model(DIAMOND, w=W)
        reasons = {
            "too_new": "too new: it asks for version 99",
            "too_old": "too old",
            "broken": "its driver is missing",
            "deviceless": "offers no device on this machine",
        }
        for name in reasons:
            shutil.copy(PLUGINS / "libonnxruntime_providers_device.so", self.folder / f"{name}.so")
        (self.folder / "text.so").write_text("This is not a library.")
        shutil.copy(PLUGINS.parent / "lib/libfrit_regex.so", self.folder / "other.so")
        reasons |= {"text": "not a library", "absent": "No such file", "other": "no function CreateEpFactories"}
        for name, reason in reasons.items():
            self.assert_fails(f"run model.onnx --provider {name}.so", f"{name}.so", reason)
            self.assertIn(reason, self.report(f"providers {name}.so", 1)[0]["error"])

    def test_wrong_usage(self):
        self.model(DIAMOND, w=W)
        self.assert_fails("run model.onnx --provider exampel", "no provider 'exampel'", "device, example", status=2)
        self.assert_fails("run model.onnx --provider example --provider-option skip", "KEY=VALUE", status=2)
        self.assert_fails("run model.onnx --provider-option skip=Add", "cpu has no option 'skip'", status=2)
        self.assert_fails("run model.onnx --provider example:1", "has no device 1")
        self.assert_fails("generate model.onnx --provider example --tokens 1", EXAMPLE, "without the plugin")

    def test_the_list(self):
        listed = {provider["name"]: provider for provider in self.report("providers")}
        self.assertEqual(list(listed), ["cuda", "cpu", "device", "example"])
        self.assertTrue(listed["cuda"]["devices"] or listed["cuda"]["error"])
        [device] = listed["example"]["devices"]
        self.assertEqual((device["provider"], device["type"], device["metadata"]["version"]), (EXAMPLE, "cpu", "1.0.0"))
        self.assertRegex(self.frit("providers").stdout, f"\n  example .*cpu +{EXAMPLE} 1.0.0\n")
        self.model(DIAMOND, w=W)
        self.frit(f"run model.onnx --provider {device['name']}")


unittest.main()
