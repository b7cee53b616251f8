"""Runs `frit generate` on the zoo's decoders, in every layout that exporters write. The argument is the program."""

import copy
import functools
import json
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

FRIT = sys.argv.pop(1)
SCRATCH = tempfile.TemporaryDirectory()
ZOO = Path(SCRATCH.name, "zoo")
CAUSAL = ("gpt2_e", "gpt2_s", "gpt2_ortopt", "llama_e", "llama_s", "llama_int4", "llama_unpadded", "phi")
PROMPTS = ["5,17,3,40,9", "8,21", "77,2,60"]
SEARCHES = ["", "--num-beams 3 --num-return-sequences 2", "--temperature 0.05 --seed 1 --num-return-sequences 2"]
# Random weights repeat one token, whatever the cache holds, unless they are kept from it.
COMMON = "--max-new-tokens 8 --no-repeat-ngram-size 1 --decoder-start-token-id 0"


def setUpModule():
    with tarfile.open(Path(__file__).parents[1] / "cases/cases.tar.xz") as archive:
        archive.extractall(SCRATCH.name, filter="data")


def tearDownModule():
    SCRATCH.cleanup()


def load(case):
    return onnx.load(ZOO / case / "model.onnx")


def without_past(model):
    """The same decoder, with empty caches of its own in place of those that it took."""
    model = copy.deepcopy(model)
    graph = model.graph
    nodes = [helper.make_node("Shape", [graph.input[0].name], ["rows"], end=1)]
    for past in [port for port in graph.input if port.name.startswith("past")]:
        rest = np.array([dim.dim_value for dim in past.type.tensor_type.shape.dim[1:]])
        graph.initializer.append(numpy_helper.from_array(rest, f"{past.name}.rest"))
        nodes.append(helper.make_node("Concat", ["rows", f"{past.name}.rest"], [f"{past.name}.shape"], axis=0))
        zero = helper.make_tensor("zero", past.type.tensor_type.elem_type, [1], [0])
        nodes.append(helper.make_node("ConstantOfShape", [f"{past.name}.shape"], [past.name], value=zero))
        graph.input.remove(past)
    for node in reversed(nodes):
        graph.node.insert(0, node)
    return model


def with_cross_past(model):
    """The same decoder, taking cross-attention's keys and values instead of computing them."""
    model = copy.deepcopy(model)
    graph = model.graph
    for port in [port for port in graph.output if ".encoder." in port.name]:
        past = port.name.replace("present", "past_key_values")
        graph.input.append(helper.make_tensor_value_info(past, onnx.TensorProto.FLOAT, ["batch", 4, "context", 8]))
        producer = next(node for node in graph.node if port.name in node.output)
        producer.CopyFrom(helper.make_node("Identity", [past], [port.name]))
    return model


def merged(first, later):
    def branch(model):
        return helper.make_graph(model.graph.node, "branch", [], model.graph.output, model.graph.initializer)

    own = {port.name for port in later.graph.input} - {port.name for port in first.graph.input}
    first = copy.deepcopy(first)
    for node in first.graph.node:
        node.input[:] = [f"empty.{name}" if name in own else name for name in node.input]
        node.output[:] = [f"empty.{name}" if name in own else name for name in node.output]
    outputs = [port.name for port in later.graph.output]
    choice = helper.make_node("If", ["use_cache_branch"], outputs, then_branch=branch(later), else_branch=branch(first))
    inputs = [*later.graph.input, helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])]
    graph = helper.make_graph([choice], "merged", inputs, later.graph.output)
    return helper.make_model(graph, opset_imports=later.opset_import, ir_version=later.ir_version)


class Generation(unittest.TestCase):
    def folder(self, config=None, **models):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, model in models.items():
            onnx.save(model, folder / f"{name}.onnx")
        if config is not None:
            (folder / "generation_config.json").write_text(config)
        return folder

    def frit(self, path, flags, status=0):
        result = subprocess.run([FRIT, "generate", path, *flags.split()], capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def generate(self, path, flags, prompts=PROMPTS):
        tokens = "".join(f" --tokens {prompt}" for prompt in prompts)
        return json.loads(self.frit(path, f"{COMMON} {flags}{tokens} --json").stdout)

    def assert_agree(self, reference, *paths, flags="", prompts=PROMPTS):
        for search in SEARCHES:
            expected = self.generate(reference, f"{flags} {search}", prompts)
            for path in paths:
                actual = self.generate(path, f"{flags} {search}", prompts)
                self.assertEqual(actual["sequences"], expected["sequences"], search)
                np.testing.assert_allclose(actual.get("scores", 0), expected.get("scores", 0), atol=2e-6, rtol=0)

    def test_the_cache_changes_no_token(self):
        cases = sorted(case.name for case in ZOO.iterdir() if case.name.startswith(CAUSAL))
        self.assertGreater(len(cases), 15)
        for case in cases:
            with self.subTest(case):
                self.assert_agree(self.folder(model=without_past(load(case))), ZOO / case)

    def test_a_padded_batch_equals_its_prompts_alone(self):
        for case in ("gpt2_sdpa_dyn18", "llama_eager_ts17", "llama_unpadded_fused_dyn18", "gpt2_fp16_eager_ts17"):
            for flags in ("", "--no-fuse", "--num-beams 2"):
                with self.subTest(case, flags=flags):
                    alone = [self.generate(ZOO / case, flags, [prompt])["sequences"][0] for prompt in PROMPTS]
                    self.assertEqual(self.generate(ZOO / case, flags)["sequences"], alone)

    def test_padding_does_not_shift_an_encoders_positions(self):
        bart = self.folder(encoder_model=load("bart_encoder_ts17"), decoder_model=load("bart_decoder_ts17"))
        alone = [self.generate(bart, "--num-beams 2", [prompt])["scores"][0] for prompt in PROMPTS]
        np.testing.assert_allclose(self.generate(bart, "--num-beams 2")["scores"], alone, atol=2e-6, rtol=0)

    def test_one_name_for_every_length(self):
        for case in ("gpt2_sdpa_dyn18", "llama_eager_ts17"):
            model = load(case)
            for port in model.graph.input:
                for dim in port.type.tensor_type.shape.dim[1:]:
                    if dim.dim_param:
                        dim.dim_param = "sequence"
            self.assert_agree(ZOO / case, self.folder(model=model))

    def test_separate_and_merged_decoders(self):
        later = load("gpt2_sdpa_dyn18")
        first = without_past(later)
        separate = self.folder(decoder_model=first, decoder_with_past_model=later)
        self.assert_agree(ZOO / "gpt2_sdpa_dyn18", separate, self.folder(decoder_model_merged=merged(first, later)))

    def test_encoder_decoders(self):
        audio = self.folder() / "audio.npy"
        np.save(audio, np.random.default_rng(0).normal(size=(3, 16, 40)))
        for family in ("t5", "bart", "whisper"):
            for exporter in ("ts17", "dyn18"):
                with self.subTest(family, exporter=exporter):
                    encoder, decoder = load(f"{family}_encoder_{exporter}"), load(f"{family}_decoder_{exporter}")
                    first, later = without_past(decoder), with_cross_past(decoder)
                    self.assert_agree(
                        self.folder(encoder_model=encoder, decoder_model=first),
                        self.folder(encoder_model=encoder, decoder_model=decoder),
                        self.folder(encoder_model=encoder, decoder_model=first, decoder_with_past_model=later),
                        self.folder(encoder_model=encoder, decoder_model_merged=merged(first, later)),
                        flags=f"-i input_features={audio}" if family == "whisper" else "",
                    )

    def test_the_folder_supplies_defaults(self):
        folder = self.folder('{"max_new_tokens": 3, "transformers_version": "5"}', model=load("gpt2_sdpa_dyn18"))
        report = json.loads(self.frit(folder, "--tokens 5,17 --json").stdout)
        (sequence,) = report["sequences"]
        self.assertEqual((sequence[:2], len(sequence)), ([5, 17], 5))
        self.assertGreater(min(report["first_token_ms"], report["tokens_per_second"]), 0)
        lines = self.frit(folder / "model.onnx", f"--tokens 5,17 --eos-token-id 200,{sequence[2]}").stdout.splitlines()
        self.assertEqual(lines[0], f"5,17,{sequence[2]}")

    def test_the_encoders_tokens_are_the_source(self):
        t5 = self.folder(encoder_model=load("t5_encoder_ts17"), decoder_model=load("t5_decoder_ts17"))
        flags = "--tokens 5,17 --tokens 8 --max-new-tokens 1 --set bos_token_id=1 --json"
        flags += " --set sequence_bias=[[[0],90],[[5],80],[[8],70]] --set encoder_no_repeat_ngram_size=1"
        self.assertEqual(json.loads(self.frit(t5, flags).stdout)["sequences"], [[1, 0], [1, 0]])
        flags += " --set suppress_tokens=0"
        self.assertEqual(json.loads(self.frit(t5, flags).stdout)["sequences"], [[1, 8], [1, 5]])

    def test_any_member_can_be_set(self):
        gpt2 = ZOO / "gpt2_sdpa_dyn18"
        flags = "--set sequence_bias=[[[17,9],Infinity]] --set use_cache=true --set max_new_tokens=1"
        self.assertEqual(self.generate(gpt2, flags, ["5,17"])["sequences"], [[5, 17, 9]])

    def test_sampling_keeps_fifty_tokens(self):
        flags = "--tokens 5 --max-new-tokens 1 --temperature 100 --seed 1 --num-return-sequences 1000 --json"
        drawn = [
            len(
                {
                    tokens[1]
                    for tokens in json.loads(self.frit(ZOO / "gpt2_sdpa_dyn18", flags + more).stdout)["sequences"]
                }
            )
            for more in ("", " --top-k 0", " --set top_k=null")
        ]
        self.assertEqual(drawn[0], 50)
        self.assertGreater(min(drawn[1:]), 70)

    def test_what_frit_lacks_is_refused_until_it_is_switched_off(self):
        model = load("gpt2_sdpa_dyn18")
        neutral = self.folder('{"guidance_scale": 1.0, "num_beam_groups": 2, "task": 7, "own": 1}', model=model)
        expected = self.generate(neutral, "")["sequences"]
        self.assertIn("num_beam_groups is set in", self.frit(neutral, "--tokens 5 --num-beams 2", 1).stderr)
        for name, value, cause in (("stop_strings", '["."]', "tokenizer"), ("penalty_alpha", "0.6", "not implement")):
            folder = self.folder(f'{{"{name}": {value}}}', model=model)
            self.assertRegex(self.frit(folder, "--tokens 5", 1).stderr, f"{name} is set in .*_config.json.*{cause}")
            self.assertEqual(self.generate(folder, f"--set {name}=null")["sequences"], expected)

    def test_json_as_python_and_windows_write_it(self):
        folder = self.folder(model=load("gpt2_sdpa_dyn18"))
        config = {
            "limit": [-np.inf, np.inf, np.nan],
            'a"NaN': "\\",
            "max_length": 3.0,
            "sequence_bias": [[[9], np.inf]],
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.frit(folder, "--tokens 5").stdout.splitlines()[0], "5,9,9")

    def test_mistakes_are_explained(self):
        gpt2 = ZOO / "gpt2_sdpa_dyn18"
        t5 = self.folder(encoder_model=load("t5_encoder_ts17"), decoder_model=load("t5_decoder_ts17"))
        bart = self.folder(encoder_model=load("bart_encoder_ts17"), decoder_model=load("bart_decoder_ts17"))
        broken = functools.partial(self.folder, model=load("gpt2_sdpa_dyn18"))
        for path, flags, status, message in (
            (gpt2, "--tokens 5,x", 2, "expected token ids"),
            (gpt2, "", 2, "give a prompt"),
            (gpt2, "--tokens 5 --max-new-tokens 1000", 1, "positions, but generating needs 1000"),
            (gpt2, "--tokens 5 --max-new-tokens 1000 --eos-token-id 500", 1, "positions, but generating needs"),
            (bart, "--tokens 5 --max-new-tokens 1000 --decoder-start-token-id 0", 1, "past its positions"),
            (gpt2, "--tokens 5 --num-beams 1.5", 1, "num_beams must be an integer"),
            (t5, "--tokens 5", 1, "set decoder_start_token_id"),
            (ZOO / "t5_decoder_ts17", "--tokens 5", 1, "'encoder_hidden_states' is missing"),
            (ZOO / "bert_sdpa_dyn18", "--tokens 5", 1, "gives no logits"),
            (self.folder(), "--tokens 5", 1, "holds none of"),
            (gpt2, "--tokens 5 --language de", 1, "language is only for Whisper"),
            (gpt2, "--tokens 5 --set top_k", 2, "expected NAME=JSON"),
            (broken('{"a": NaN,\n"b" 1}'), "--tokens 5", 1, "_config.json: not a JSON object: parse error at line 2"),
            (broken('{"a": Infinity,}'), "--tokens 5", 1, "column 16: syntax error while parsing object key"),
            (broken('{"top_p": NaN}'), "--tokens 5", 1, "top_p must be a number"),
            (broken('{"bad_words_ids": [5]}'), "--tokens 5", 1, "bad_words_ids must be a list of lists"),
        ):
            with self.subTest(message):
                self.assertIn(message, self.frit(path, flags, status).stderr)


if __name__ == "__main__":
    unittest.main()
