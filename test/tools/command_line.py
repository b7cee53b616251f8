"""Uses the frit command as a person would. The argument is the program."""

import json
import re
import resource
import unittest

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
from command import Case
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

LOOKUP = """lookup (int64[batch, sequence] ids, float[batch, 1] scale) => (float[batch, sequence] y)
    <float[30] table = {TABLE}> { rows = Gather(table, ids) y = Mul(rows, scale) }""".replace(
    "TABLE", str(list(range(30)))[1:-1]
)
IDS, SCALE = np.array([[1, 2, 3], [4, 5, 6]]), np.array([[1], [10]], np.float32)
GELU = """mlp (float[batch, 64] x) => (float[batch, 64] y)
    <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    h = MatMul(x, w) scaled = Div(h, root) e = Erf(scaled) gate = Add(e, one)
    gated = Mul(h, gate) y = Mul(gated, half) }"""
WEIGHT = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


class Usage(Case):
    def test_wrong_usage_exits_with_2(self):
        self.model(LOOKUP)
        flags = [
            "--nonsense",
            "--threads -1",
            "--dim batch",
            "--dim batch=x",
            "--provider tpu",
            "-i ids",
            "--disable-pass x",
        ]
        for command in ["", "jump", "run", "optimize model.onnx", *(f"run model.onnx {flag}" for flag in flags)]:
            with self.subTest(command):
                self.assertTrue(self.frit(command, 2).stderr)

    def test_every_command_has_help_with_an_example(self):
        for command in [
            "run",
            "test",
            "bench",
            "explain",
            "compare",
            "check",
            "optimize",
            "compile",
            "providers",
            "generate",
        ]:
            self.assertIn(f"frit {command} ", self.frit(f"{command} --help").stdout.split("Example")[1])

    def test_failed_work_exits_with_1_and_names_the_file(self):
        self.assertIn("missing.onnx", self.frit("run missing.onnx", 1).stderr)
        whole = self.model(GELU, w=WEIGHT).SerializeToString()
        (self.folder / "model.onnx").write_bytes(whole[:5000])
        self.assertRegex(self.frit("run model.onnx", 1).stderr, "model.onnx.*cut short")

    def test_unsupported_operators_are_listed_at_once(self):
        self.model("g (float x) => (float z) { y = Zig(x) z = Zag(y) }")
        self.assertIn("Zag, Zig", self.frit("explain model.onnx", 1).stderr)

    def test_cuda_never_quietly_means_the_cpu(self):
        self.model(GELU, w=WEIGHT)
        stderr = self.frit("run model.onnx --provider cuda", 1, env={"CUDA_VISIBLE_DEVICES": ""}).stderr
        self.assertRegex(stderr, "libfrit_cuda|libcu|driver|device")


class Run(Case):
    def setUp(self):
        super().setUp()
        self.model(LOOKUP)

    def test_npy_in_and_out(self):
        assert_array_equal(self.output(ids=IDS, scale=SCALE), IDS * SCALE)

    def test_any_layout_that_numpy_saves(self):
        assert_array_equal(self.output(ids=np.asfortranarray(IDS), scale=SCALE.astype(">f4")), IDS * SCALE)

    def test_a_pb_input_is_bound_by_the_name_given(self):
        onnx.save_tensor(numpy_helper.from_array(IDS, "another"), self.folder / "a=b.pb")
        assert_array_equal(self.output("model.onnx -i ids=a=b.pb", scale=SCALE), IDS * SCALE)

    def test_numpys_default_types_are_converted_with_a_notice(self):
        stderr = self.frit("run model.onnx -o out", ids=IDS.astype(np.int32), scale=SCALE.astype(np.float64)).stderr
        self.assertIn("'ids' from int32 to int64", stderr)
        self.assertIn("'scale' from float64 to float32", stderr)
        assert_array_equal(np.load(self.folder / "out/output_0.npy"), IDS * SCALE)

    def test_wrong_inputs_are_answered_with_what_the_model_expects(self):
        for inputs in ({"idz": IDS}, {"ids": IDS.astype(np.float32)}, {"ids": IDS[0]}):
            self.assertIn("int64[batch, sequence]", self.frit("run model.onnx", 1, **inputs).stderr)

    def test_files_that_are_not_tensors(self):
        np.savez(self.folder / "a.npz", IDS)
        np.save(self.folder / "b.npy", np.array([{}], object))
        np.save(self.folder / "c.npy", IDS)
        (self.folder / "c.npy").write_bytes((self.folder / "c.npy").read_bytes()[:-1])
        (self.folder / "d.csv").write_text("1,2,3\n")
        for file, cause in {
            "a.npz": "zip",
            "b.npy": "pickled",
            "c.npy": "cut short",
            "d.csv": "neither",
            "e": "",
        }.items():
            self.assertRegex(self.frit(f"run model.onnx -i ids={file}", 1).stderr, f"{file}: .*{cause}")

    def test_missing_inputs_are_generated_to_fit_the_others(self):
        self.assertRegex(self.frit("run model.onnx", ids=IDS).stdout, r"Generated inputs\n +scale +float32\[2, 1\]")
        report = self.report("run model.onnx --dim batch=3 --dim sequence=5")
        self.assertEqual((report["generated_inputs"], report["outputs"][0]["shape"]), (["ids", "scale"], [3, 5]))

    def test_names_stay_text(self):
        model = self.model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
        name = model.graph.output[0].name = model.graph.node[0].output[0] = '../"\\\x1b[2J'
        onnx.save(model, self.folder / "model.onnx")
        self.assertEqual(self.report("run model.onnx -o out")["outputs"][0]["name"], name)
        self.assertEqual([file.name for file in (self.folder / "out").iterdir()], ["output_0.npy"])
        self.assertNotIn("\x1b", self.frit("run model.onnx").stdout + self.frit("explain model.onnx").stdout)
        self.assertIn(r'label="../\"\\', self.frit("explain model.onnx --dot").stdout)

    def test_strings_and_sequences(self):
        self.model(
            "g (string[n] x) => (string[n] y, seq(string) s) { y = StringConcat(x, x) s = SequenceConstruct(x) }"
        )
        self.assertEqual(list(self.output(x=np.array(["é", ""]))), ["éé", ""])
        saved = onnx.SequenceProto.FromString((self.folder / "out/output_1.pb").read_bytes())
        self.assertEqual(list(numpy_helper.to_list(saved)[0]), ["é", ""])


class Test(Case):
    def case(self, name, expected):
        data = self.folder / name / "test_data_set_0"
        data.mkdir(parents=True)
        self.model(LOOKUP, f"{name}/model.onnx")
        for file, array in {"input_0": IDS, "input_1": SCALE, "output_0": expected.astype(np.float32)}.items():
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{file}.pb")

    def test_counts_and_explains_failures(self):
        self.case("right", IDS * SCALE)
        self.case("wrong", IDS * SCALE + 0.1)
        self.case("nan", IDS * np.nan)
        self.case("misshapen", (IDS * SCALE).T)
        self.assertEqual(self.frit("test right").stdout, "1 passed, 0 failed\n")
        lines = self.frit("test wrong right nan misshapen absent", 1).stdout.splitlines()
        self.assertRegex(lines[0], "FAIL wrong.*output 'y'.*element 0 is 1, expected 1.1")
        self.assertEqual(lines[-1], "1 passed, 4 failed")

    def test_a_case_sets_its_own_tolerance(self):
        self.case("loose", IDS * SCALE + 0.1)
        (self.folder / "loose/data.json").write_text('{\r\n"atol": 0.2}', encoding="utf-8-sig")
        self.assertEqual(self.report("test loose")["passed"], 1)


class Inspection(Case):
    def setUp(self):
        super().setUp()
        self.model(GELU, w=WEIGHT)

    def test_explain_counts_what_runs(self):
        report = self.report("explain model.onnx")
        self.assertEqual(report["operators"]["Gelu"], 1)
        self.assertEqual(list(report["placement"]), ["cpu"])
        self.assertGreaterEqual(report["weight_bytes"], WEIGHT.nbytes)
        self.assertNotIn("Gelu", self.report("explain model.onnx --no-fuse")["operators"])
        self.assertRegex(self.frit("explain model.onnx --dot").stdout, r"(?s)^digraph \{.*Gelu.*->.*\}\n$")

    def test_each_pass_can_be_switched_off(self):
        expected = self.output(x=WEIGHT)
        passes = re.search(r"Switch off a pass:(.*?)-i,", self.frit("run --help").stdout, re.DOTALL)[1]
        for name in passes.split(","):
            assert_allclose(self.output(f"model.onnx --disable-pass {name}", x=WEIGHT), expected, atol=1e-4)

    def test_bench_reports_and_profiles(self):
        report = self.report("bench model.onnx --runs 5 --no-fuse --profile trace.json")
        self.assertEqual(report["runs"], 5)
        self.assertTrue(0 < report["min_ms"] <= report["p50_ms"] <= report["p99_ms"])
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual({event["name"] for event in events}, {row["operator"] for row in report["profile"]})
        self.assertIn("Erf", self.frit("bench model.onnx --runs 1 --no-fuse --profile trace.json").stdout)

    def test_bench_lists_the_nodes_of_a_loop_with_their_shapes_and_work(self):
        body = """b (int64 i, bool go, float[n, 64] h) => (bool on, float[n, 64] next)
            { on = Identity(go) [project] p = MatMul(h, w) [squash] next = Softmax(p) }"""
        graph = (
            f'g (float[n, 64] x) => (float[n, 64] y) <int64 k = {{5}}> {{ [cycle] y = Loop<body = {body}>(k, "", x) }}'
        )
        self.model(graph, w=WEIGHT)
        report = self.report("bench model.onnx --runs 1 --profile trace.json", x=WEIGHT[:3])
        nodes = {node["name"]: node for node in report["nodes"]}
        project, squash = nodes["project"], nodes["squash"]
        self.assertEqual((project["calls"], project["inside"], nodes["cycle"]["calls"]), (5, "cycle", 1))
        self.assertEqual([operand["shape"] for operand in project["inputs"][:2]], [[3, 64], [64, 64]])
        self.assertAlmostEqual(project["flops_per_second"] * project["ms"] / 1000, 5 * 2 * 3 * 64 * 64, delta=1)
        self.assertAlmostEqual(project["share_of_peak"], project["flops_per_second"] / report["peak_flops_per_second"])
        self.assertAlmostEqual(squash["bytes_per_second"] * squash["ms"] / 1000, 5 * 2 * 3 * 64 * 4, delta=1)
        self.assertAlmostEqual(sum(node["share"] for node in nodes.values()), 1)
        text = self.frit("bench model.onnx --runs 1 --profile trace.json", x=WEIGHT[:3]).stdout
        self.assertRegex(text, r"project +Linear x5 +\[3, 64\] \[64, 64\] -> \[3, 64\] .* of peak")

    def test_a_weight_cache_that_cannot_hold_the_weights_loses_no_result(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        report = self.report("explain model.onnx --weight-cache cache", preexec_fn=limit_file_size)
        self.assertEqual(report["mapped_weight_bytes"], 0)
        self.assertEqual(list(self.folder.glob("cache/*")), [])
        self.assertGreaterEqual(
            self.report("explain model.onnx --weight-cache cache")["mapped_weight_bytes"], WEIGHT.nbytes
        )

    def test_compare_agrees_in_fp32(self):
        report = self.report("compare model.onnx", x=WEIGHT)
        self.assertIsNone(report["first_divergence"])
        self.assertAlmostEqual(report["outputs"][0]["cosine"], 1)
        self.assertEqual(report["outputs"][0]["top1_agreement"], 1)

    def test_compare_names_the_first_value_to_overflow(self):
        self.model("g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = MatMul(h, v) }", w=WEIGHT, v=WEIGHT)
        first = self.report("compare model.onnx --precision fp16", 1, x=WEIGHT * 1e4)["first_divergence"]
        self.assertEqual(first["value"], "h")
        self.assertGreater(first["overflows"], 0)


class Check(Case):
    def test_the_fused_cpu_kernels_agree_with_the_plain_ones(self):
        report = self.report("check")
        self.assertEqual((report["device"]["provider"], report["failed"]), ("cpu", 0))
        errors = {(each["family"], each["precision"]): each["error"] for each in report["results"]}
        self.assertEqual(report["passed"], len(errors))
        self.assertLess(errors["causal attention", "fp32"], errors["causal attention", "fp16"])
        self.assertLess(errors["causal attention", "fp16"], errors["causal attention", "bf16"])

    def test_families_are_chosen_by_name(self):
        self.assertRegex(self.frit("check Softmax").stdout, r"\n  Softmax( +\S+){4}\n4 passed, 0 failed\n$")
        self.assertIn("Zig", self.frit("check Zig", 2).stderr)


class Optimize(Case):
    def setUp(self):
        super().setUp()
        self.original = self.model(GELU, w=WEIGHT)

    def check(self, flags, tolerance):
        self.frit(f"optimize model.onnx -o fused.onnx {flags}")
        saved = onnx.load(self.folder / "fused.onnx")
        onnx.checker.check_model(saved, full_check=True)
        self.assertEqual(
            (saved.graph.input, saved.graph.output), (self.original.graph.input, self.original.graph.output)
        )
        inlined = onnx.shape_inference.infer_shapes(onnx.inliner.inline_local_functions(saved))
        [expected], [got] = (ReferenceEvaluator(model).run(None, {"x": WEIGHT}) for model in (self.original, inlined))
        assert_allclose(got, expected, atol=tolerance)
        return saved

    def test_fused_operators_become_local_functions(self):
        saved = self.check("", 1e-4)
        self.assertEqual([node.op_type for node in saved.graph.node], [function.name for function in saved.functions])

    def test_fp16_halves_the_weights(self):
        self.assertLess(self.check("--precision fp16", 0.1).ByteSize(), 0.6 * WEIGHT.nbytes)

    def test_a_saved_fp16_model_gives_the_right_result_or_reports_the_overflow(self):
        # Its one GEMM has an fp32 result, which standard ONNX can only write with fp32 operands.
        self.frit("optimize model.onnx -o half.onnx --precision fp16")
        expected = self.output(x=WEIGHT + 1e5)
        assert_allclose(self.output("half.onnx", x=WEIGHT + 1e5), expected, atol=1e-2 * expected.max())

        self.model("g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = MatMul(h, v) }", w=WEIGHT, v=WEIGHT)
        self.frit("optimize model.onnx -o half.onnx --precision fp16")
        self.frit("run half.onnx", x=WEIGHT)
        self.assertIn("input 'x' does not fit fp16", self.frit("run half.onnx", 1, x=WEIGHT + 1e5).stderr)

    def test_the_input_is_never_replaced(self):
        (self.folder / "link.onnx").symlink_to("model.onnx")
        for output in ("model.onnx", "./model.onnx", "link.onnx"):
            self.assertIn("choose another name", self.frit(f"optimize model.onnx -o {output}", 1).stderr)
        self.assertEqual(onnx.load(self.folder / "model.onnx"), self.original)

    def test_a_file_that_is_replaced_keeps_its_mode(self):
        saved = self.folder / "fused.onnx"
        for mode in (0o400, 0o640, 0o666):
            saved.unlink(missing_ok=True)
            saved.write_text("older")
            saved.chmod(mode)
            self.frit("optimize model.onnx -o fused.onnx")
            self.assertEqual(saved.stat().st_mode & 0o777, mode)
            onnx.checker.check_model(saved)

    def test_the_saved_model_serves_dimensions_of_one_name_that_differ(self):
        self.model("g (float[n] a, float[n] b) => (int64[1] y) { c = Concat<axis = 0>(a, b) y = Shape(c) }")
        self.frit("optimize model.onnx -o fused.onnx")
        self.assertEqual(self.output("fused.onnx", a=np.ones(1, np.float32), b=np.ones(5, np.float32)).tolist(), [6])

    def test_a_saved_fusion_that_needs_equal_dimensions_checks_them(self):
        graph = "g (float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { p = MatMul(a, w) y = Add(p, b) }"
        self.model(graph, w=np.eye(2, dtype=np.float32))
        self.frit("optimize model.onnx -o fused.onnx")
        onnx.checker.check_model(self.folder / "fused.onnx", full_check=True)
        self.assertEqual(self.report("explain fused.onnx")["operators"], {"Linear": 1})
        rows = np.ones((3, 2), np.float32)
        self.assertEqual(self.output("fused.onnx", a=rows, b=rows).tolist(), [[2, 2]] * 3)
        self.assertIn("run the original", self.frit("run fused.onnx", 1, a=rows, b=rows[:1]).stderr)

    def test_a_saved_model_checks_that_a_scalar_has_no_axes(self):
        self.model("g (float s, float[n] x) => (float[m] y) { shape = Shape(s) y = Expand(x, shape) }")
        self.frit("optimize model.onnx -o fused.onnx")
        onnx.checker.check_model(self.folder / "fused.onnx", full_check=True)
        x = np.ones(1, np.float32)
        self.assertEqual(self.output("fused.onnx", s=np.zeros((), np.float32), x=x).shape, (1,))
        self.assertEqual(self.output("model.onnx", s=np.zeros(3, np.float32), x=x).shape, (3,))
        self.assertIn("run the original", self.frit("run fused.onnx", 1, s=np.zeros(3, np.float32), x=x).stderr)

    def test_a_saved_model_checks_a_scalar_though_it_reads_no_tensor_with_axes(self):
        one, three = np.ones((), np.float32), np.ones(3, np.float32)
        size = "n = Size(s) f = Cast<to = 1>(n)"
        for body, right in [("(int64[m] y) { y = Shape(s) }", []), (f"(float y) {{ {size} y = Add(t, f) }}", 2)]:
            with self.subTest(body):
                self.model(f"g (float s, float t) => {body}")
                self.frit("optimize model.onnx -o fused.onnx")
                onnx.checker.check_model(self.folder / "fused.onnx", full_check=True)
                self.assertEqual(self.output("fused.onnx", s=one, t=one).tolist(), right)
                self.assertIn("run the original", self.frit("run fused.onnx", 1, s=three, t=one).stderr)

    def test_an_old_pool_still_divides_by_a_window_that_overhangs(self):
        self.model("""<ir_version: 8, opset_import: ["": 17]> g (float[1, 1, n] x) => (float[1, 1, m] y)
            { y = AveragePool<kernel_shape = [4], strides = [4], count_include_pad = 1>(x) }""")
        self.frit("optimize model.onnx -o fused.onnx")
        for length, mean in [(2, 0.5), (5, 1)]:
            self.assertEqual(self.output("fused.onnx", x=np.ones((1, 1, length), np.float32)).item(), mean)

    def test_a_full_disk_leaves_the_older_file(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        (self.folder / "fused.onnx").write_text("older")
        self.frit("optimize model.onnx -o fused.onnx", 1, preexec_fn=limit_file_size, restore_signals=False)
        self.assertEqual((self.folder / "fused.onnx").read_text(), "older")
        self.assertEqual(sorted(file.name for file in self.folder.iterdir()), ["fused.onnx", "model.onnx"])


unittest.main()
