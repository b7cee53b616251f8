import json
import os
import shlex
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

import frit
import numpy as np
import onnx
from frit._model_folder import locate
from support import model

PROMPT = {"input_ids": [[0]]}


def table(step):
    return f"float[5, 5] table = {{{','.join(map(str, np.roll(np.eye(5), step, 1).flat))}}}"


def ring(step=1):
    """After each token comes the one `step` further, in a ring of five."""
    return model(f"g (int64[b, s] input_ids) => (logits) <{table(step)}> {{ logits = Gather(table, input_ids) }}")


def genai(decoder=None, search=None, **members):
    decoder = {"filename": "model.onnx", "session_options": {"custom_ops_library": "none.so"}} | (decoder or {})
    return {"model": {"context_length": 8, "decoder": decoder} | members, "search": search or {}}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def tokens(path, prompt=PROMPT, **settings):
    return frit.Generator(path).run(prompt, **settings).sequences[0]


class Case(unittest.TestCase):
    def folder(self, files):
        return write(Path(self.enterContext(tempfile.TemporaryDirectory())), files)


class GenaiConfig(Case):
    def ring(self, config, **others):
        files = {f"{name}.json": members for name, members in others.items()}
        return self.folder({"model.onnx": ring(), "genai_config.json": config} | files)

    def test_a_run_ends_with_the_end_token_or_the_context(self):
        self.assertEqual(tokens(self.ring(genai(eos_token_id=[9, 3]))), [0, 1, 2, 3])
        for search in ({}, {"max_length": 0}, {"max_length": 99}, {"max_length": None, "chunk_size": 4}):
            self.assertEqual(tokens(self.ring(genai(search=search))), [0, 1, 2, 3, 4, 0, 1, 2])
        self.assertEqual(tokens(self.ring(genai(search={"max_length": 3}))), [0, 1, 2])
        self.assertEqual(tokens(self.ring(genai(search={"max_length": 3})), max_new_tokens=4), [0, 1, 2, 3, 4])
        self.assertRaisesRegex(frit.InvalidArgument, "8 positions", tokens, self.ring(genai()), max_new_tokens=9)

    def test_it_overrides_the_other_files_and_they_fill_its_gaps(self):
        others = {"eos_token_id": 1, "max_new_tokens": 1, "sequence_bias": [[[1, 4], 9.0]]}
        self.assertEqual(tokens(self.ring(genai(eos_token_id=4), generation_config=others)), [0, 1, 4])

    def test_its_ways_to_switch_sampling_off(self):
        for search in ({"top_k": 1}, {"temperature": 0.0}):
            folder = self.ring(genai(search={"do_sample": True, "top_p": 0.0, "random_seed": -1} | search))
            self.assertEqual(tokens(folder), [0, 1, 2, 3, 4, 0, 1, 2])
            self.assertNotEqual(tokens(folder, do_sample=True, seed=1), tokens(folder))

    def test_names_of_its_own(self):
        # The next token follows the first, which only the cache remembers.
        graph = f"""g (int64[b, s] ids, float[b, 1, p, 5] old_k_0) => (scores, new_k_0)
            <{table(1)}, int64[1] one = {{1}}, int64[1] zero = {{0}}> {{
            rows = Gather(table, ids) keys = Unsqueeze(rows, one) new_k_0 = Concat<axis = 2>(old_k_0, keys)
            all = Squeeze(new_k_0, one) scores = Slice(all, zero, one, one) }}"""
        decoder = {
            "filename": "text/own.onnx",
            "inputs": {"input_ids": "ids", "past_key_names": "old_k_%d"},
            "outputs": {"logits": "scores", "present_key_names": "new_k_%d"},
        }
        folder = self.folder({"text/own.onnx": model(graph), "genai_config.json": genai(decoder)})
        for path in (folder, folder / "text/own.onnx", folder / "genai_config.json"):
            self.assertEqual(tokens(path, max_new_tokens=3), [0, 1, 1, 1])

    def test_an_embedding_model_feeds_the_decoder(self):
        embedding = model(f"""g (int64[n, m] input_ids, float[i, 5] image_features) => (inputs_embeds)
            <{table(2)}, int64 image = {{7}}> {{
            text = Gather(table, input_ids) is_image = Equal(input_ids, image) found = NonZero(is_image)
            places = Transpose(found) inputs_embeds = ScatterND(text, places, image_features) }}""")
        decoder = model("g (float16[b, s, 5] inputs_embeds) => (logits) { logits = Cast<to = 1>(inputs_embeds) }")
        config = genai(embedding={"filename": "e.onnx"}, vision={"filename": "absent.onnx"})
        for files in (
            {"model.onnx": decoder, "e.onnx": embedding, "genai_config.json": config},
            {"onnx/decoder_model_merged.onnx": decoder, "onnx/embed_tokens.onnx": embedding},
        ):
            self.assertEqual(tokens(self.folder(files), max_new_tokens=3), [0, 2, 4, 1])
        self.assertRaisesRegex(frit.InvalidArgument, "exclude_embeds", tokens, self.folder({"model.onnx": decoder}))

    def test_whispers_prompt_comes_from_the_tokenizer(self):
        special = ["startoftranscript", "en", "de", "translate", "transcribe", "notimestamps"]
        config = genai(
            {"filename": "decoder.onnx", "inputs": {"cross_past_key_names": "heard_%d"}},
            encoder={"filename": "encoder.onnx", "outputs": {"cross_present_key_names": "keys_%d"}},
            type="whisper",
            bos_token_id=0,
            eos_token_id=0,
        )
        files = {
            "genai_config.json": config,
            "tokenizer.json": {"added_tokens": [{"id": i + 1, "content": f"<|{s}|>"} for i, s in enumerate(special)]},
            "encoder.onnx": model("g (float[b, 1, 7] audio_features) => (keys_0) { keys_0 = Relu(audio_features) }"),
            "decoder.onnx": model("""g (int32[b, s] input_ids, float[b, 1, 7] heard_0) => (logits)
                <float[7, 1] zeros = {0, 0, 0, 0, 0, 0, 0}>
                { none = Gather(zeros, input_ids) logits = Add(none, heard_0) }"""),
        }
        german = {"input_features": np.array([[[2, 0, 0, 1, 0, 0, 0]]], np.float32)}
        self.assertEqual(tokens(self.folder(files), german), [1, 3, 5, 6, 0])
        self.assertEqual(tokens(self.folder(files), german, language="en", task="translate"), [1, 2, 4, 6, 0])

    def test_mistakes(self):
        for config, message in (
            (genai({"filename": "../model.onnx"}), "inside the model's folder"),
            (genai({"filename": "/model.onnx"}), "inside the model's folder"),
            (genai({"filename": 3}), "filename must be a string"),
            (genai({"filename": "gone.onnx"}), "gone.onnx"),
            (genai({"pipeline": [{}]}), "pipeline"),
            (genai({"inputs": {"block_table": "table"}}), "use_paged_attention"),
            (genai({"inputs": {"input_ids": []}}), "inputs.input_ids must be a string"),
            (genai(search={"top_k": "5"}), "genai_config.json: top_k must be an integer"),
            (genai(context_length="8"), "context_length must be"),
            ({"model": []}, "filename is missing"),
            (b"{", "genai_config.json: not a JSON object"),
        ):
            with self.subTest(message):
                self.assertRaisesRegex(frit.Fail, message, frit.Generator, self.ring(config))


def variant(place, step):
    return {f"{place}/own.onnx": ring(step), f"{place}/genai_config.json": genai({"filename": "own.onnx"})}


class Variants(Case):
    """The library chooses on a disk as the package does."""

    def test_one_is_chosen(self):
        for files, expected in (
            ({"gpt2.onnx": ring(2)}, "gpt2.onnx"),
            ({"onnx/model.onnx": ring(2), "onnx/model_q4.onnx": ring()}, "."),
            (
                {"onnx/model_q4.onnx": ring(2), "onnx/vision_encoder.onnx": b"", ".old/a.onnx": b""},
                "onnx/model_q4.onnx",
            ),
            ({"decoder_model_merged_q4.onnx": ring(2), "decoder_model_q4.onnx": b""}, "decoder_model_merged_q4.onnx"),
            (variant("cpu_and_mobile/int4", 2) | variant("cuda/int4", 1), "cpu_and_mobile/int4"),
        ):
            with self.subTest(expected):
                folder = self.folder(files)
                self.assertEqual(locate(folder), folder / expected)
                with mock.patch("frit._model_folder.locate", Path):
                    self.assertEqual(tokens(folder, max_new_tokens=1), [0, 2])

    def test_several_are_listed(self):
        folder = self.folder(variant("cpu/a", 1) | variant("cpu/b", 1) | {"onnx/model_q4.onnx": ring()})
        message = "several models; add one of these to its path: cpu/a, cpu/b, onnx/model_q4.onnx"
        self.assertRaisesRegex(frit.InvalidArgument, message, locate, folder)
        with mock.patch("frit._model_folder.locate", Path):
            self.assertRaisesRegex(frit.InvalidArgument, message, frit.Generator, folder)

    def test_weights_alone_get_the_command_that_exports_them(self):
        for config, expected in (
            ({"architectures": ["Qwen3ForCausalLM"]}, ["onnxruntime_genai.models.builder", "-i"]),
            ({"model_type": "whisper"}, ["optimum-cli", "automatic-speech-recognition-with-past"]),
            ({"is_encoder_decoder": True}, ["text2text-generation-with-past"]),
            (b"[", ["text-generation-with-past"]),
        ):
            folder = self.folder({"it's; mine/model.safetensors": b"", "it's; mine/config.json": config}) / "it's; mine"
            with self.assertRaises(frit.NoSuchFile) as raised:
                locate(folder)
            self.assertLessEqual({str(folder), *expected}, set(shlex.split(str(raised.exception).splitlines()[-1])))


class Hub(Case):
    """huggingface_hub is a mock, with one repository."""

    def serve(self, files):
        self.snapshot, self.online, self.asked = self.folder({}) / "commit", True, []

        def model_info(repository, revision, timeout):
            self.asked.append((repository, revision))
            if not self.online or repository != "org/name":
                raise OSError("no answer")
            return types.SimpleNamespace(siblings=[types.SimpleNamespace(rfilename=name) for name in files])

        def hf_hub_download(repository, name, revision):
            self.assertTrue(self.online)
            return str(write(self.snapshot, {name: files[name]}) / name)

        def snapshot_download(repository, **options):
            if repository != "org/name" or not self.snapshot.exists():
                raise FileNotFoundError
            return str(self.snapshot)

        functions = {each.__name__: each for each in (model_info, hf_hub_download, snapshot_download)}
        self.enterContext(mock.patch.dict(sys.modules, huggingface_hub=types.SimpleNamespace(**functions)))

    def downloaded(self):
        return {str(path.relative_to(self.snapshot)) for path in self.snapshot.rglob("*") if path.is_file()}

    def test_downloads_one_variant_with_its_data_and_then_works_offline(self):
        graph, data = onnx.load_from_string(ring(2)), "w" * 200
        weights = onnx.numpy_helper.to_array(graph.graph.initializer[0])
        graph.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "table"))
        onnx.external_data_helper.set_external_data(graph.graph.initializer[0], data)
        graph.graph.initializer[0].ClearField("raw_data")
        wanted = variant("cpu/int4", 2) | {"cpu/int4/own.onnx": graph.SerializeToString()}
        wanted |= {f"cpu/int4/{data}": weights.tobytes(), "cpu/int4/chat_template.jinja": b""}
        self.serve(wanted | variant("cuda/int4", 1) | {"cpu/int4/other.onnx.data": b"", "model.safetensors": b""})
        for self.online in (True, False):
            self.assertEqual(tokens(locate("org/name"), max_new_tokens=1), [0, 2])
            self.assertEqual(self.downloaded(), set(wanted))
        self.assertRaisesRegex(frit.NoSuchFile, "cache lacks org/name/cuda", locate, "org/name/cuda")

    def test_a_revision_and_a_file(self):
        wanted = ["config.json", "tokenizer.json", "onnx/decoder_model_merged_q4.onnx", "onnx/encoder_model_q4.onnx"]
        self.serve(dict.fromkeys([*wanted, "onnx/decoder_model_q4.onnx", "onnx/decoder_model_merged.onnx"], b""))
        self.assertEqual(locate(f"org/name@refs/pr/1/{wanted[2]}"), self.snapshot / wanted[2])
        self.assertEqual((self.downloaded(), self.asked), (set(wanted), [("org/name", "refs/pr/1")]))
        self.assertRaisesRegex(frit.NoSuchFile, "has onnx/decoder_model_merged.onnx", locate, "org/name/onnx/q5.onnx")

    def test_weights_are_not_downloaded_but_explained(self):
        self.serve({"config.json": {"architectures": ["LlamaForCausalLM"]}, "model.safetensors": b""})
        self.assertRaisesRegex(frit.NoSuchFile, "builder -m org/name -o name-onnx -p int4", locate, "org/name")
        self.assertRaisesRegex(frit.NoSuchFile, "hf download org/name --revision v2", locate, "org/name@v2")
        self.assertEqual(self.downloaded(), {"config.json"})

    def test_a_mistyped_path_says_so(self):
        self.serve({})
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder({"org/notes.txt": b""}))
        for path in ("gpt2", "./a/b", "/a/b", "a/b/../c", "a/b.onnx", Path("a/b"), "org/name"):
            self.assertRaisesRegex(frit.NoSuchFile, "there is no file or folder /", locate, path)
        self.assertEqual(self.asked, [])
        self.assertRaisesRegex(frit.NoSuchFile, "no file or folder /.*a/b, and neither the Hugging Face", locate, "a/b")
        self.assertRaisesRegex(frit.NoSuchFile, "has no ONNX file", locate, "hf://org/name")
        with mock.patch.dict(sys.modules, huggingface_hub=None):
            self.assertRaisesRegex(frit.NoSuchFile, "no file or folder .* `pip install huggingface_hub`", locate, "a/b")
