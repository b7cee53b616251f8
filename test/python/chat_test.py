import json
import os
import pickle
import pty
import random
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from dataclasses import make_dataclass
from datetime import datetime
from unittest import mock

import frit
import numpy as np
import tokenizers
from chat_support import HELLO, REPLY, SCHEMA, SCRIPT, logits_table, write_model
from frit._detokenizer import Detokenizer
from support import zoo_case


class WithModel(unittest.TestCase):
    def folder(self, **arguments):
        return write_model(self.enterContext(tempfile.TemporaryDirectory()), **arguments)

    def load(self, **arguments):
        return frit.Generator(self.folder(**arguments))


class Templates(WithModel):
    def render(self, source, messages=HELLO, **arguments):
        return self.load().apply_chat_template(messages, chat_template=source, **arguments)

    def test_a_prompt_has_one_start_token(self):
        generator = self.load()
        self.assertEqual(generator.apply_chat_template(HELLO), "<s><|user|>Hi<|end|><|assistant|>")
        self.assertEqual(generator.complete(HELLO).prompt_tokens, 6)

    def test_each_place_for_a_template(self):
        named = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "{{ tools | length }}"}]
        generator = self.load(chat_template=named)
        self.assertEqual(generator.apply_chat_template(HELLO), "plain")
        self.assertEqual(generator.apply_chat_template(HELLO, tools=[{}, {}]), "2")
        self.assertEqual(generator.apply_chat_template(HELLO, chat_template="tool_use", tools=[]), "0")

        folder = self.folder(chat_template=None)
        self.assertRaisesRegex(frit.InvalidArgument, "no chat template", frit.Generator(folder).generate, HELLO)
        (folder / "chat_template.json").write_text('{"chat_template": "older"}', encoding="utf-8-sig")
        self.assertEqual(frit.Generator(folder).apply_chat_template(HELLO), "older")
        (folder / "chat_template.jinja").write_bytes("\ufeff{% if true %}\r\né\r\n{% endif %}\r\n".encode())
        (folder / "tokenizer.json").write_bytes(b"\xef\xbb\xbf" + (folder / "tokenizer.json").read_bytes())
        self.assertEqual(frit.Generator(folder).apply_chat_template(HELLO), "é\n")
        self.assertEqual(frit.Generator(folder).complete(HELLO, max_new_tokens=1).prompt_tokens, 3)

    def test_the_dialect_of_transformers(self):
        for source, expected in {
            "{{ {'b': '<é>', 'a': 1} | tojson }}": '{"b": "<é>", "a": 1}',
            "  {% for i in range(9) %}\n{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}": "01",
            "{% generation %}{{ messages[0].content }}{% endgeneration %}": "Hi",
            "{% set all = namespace(n=1) %}{% set all.n = all.n + 1 %}{{ dict(n=all.n) }}": "{'n': 2}",
            "{{ tools is none }} {{ thinks }} {{ pad_token is defined }}": "True False False",
            "{{ strftime_now('%Y')[:2] }}": str(datetime.now().year)[:2],
        }.items():
            self.assertEqual(self.render(source, chat_template_kwargs={"thinks": False}), expected)

    def test_a_template_is_sandboxed(self):
        for source in ("{{ ''.__class__.__mro__ }}", "{{ messages.append(1) }}", "{{ namespace(__html__=1) }}"):
            self.assertRaisesRegex(frit.InvalidArgument, "unsafe|cannot have", self.render, source)

    def test_messages_of_other_forms(self):
        parts = [{"role": "user", "content": [{"type": "text", "text": text} for text in "ab"], "name": None}]
        self.assertEqual(self.render("{{ messages }}", parts), str([{"role": "user", "content": "a\nb"}]))
        self.assertEqual(self.render("{{ messages[0].content[1].text }}", parts), "b")
        self.assertEqual(self.load().generate([make_dataclass("Message", ["role", "content"])("user", "Hi")]), REPLY)

    def test_continues_the_final_message(self):
        messages = [{"role": "assistant", "content": "So "}]
        for source, expected in (("{{ messages[0].content }}!", "So "), ("{{ messages[0].content | trim }}!", "So")):
            self.assertEqual(self.render(source, messages, continue_final_message=True), expected)

    def test_mistakes(self):
        self.assertRaisesRegex(frit.InvalidArgument, "take turns", self.render, "{{ raise_exception('take turns') }}")
        self.assertRaisesRegex(frit.InvalidArgument, "line 2", self.render, "\n{% endif %}")
        generate = self.load().generate
        self.assertRaisesRegex(frit.InvalidArgument, "message 1 has no role", generate, [*HELLO, {"content": "a"}])
        self.assertRaisesRegex(frit.InvalidArgument, "content of message 0", generate, [{"role": "user"}])
        self.assertRaisesRegex(
            frit.Unsupported, "only text", generate, [{"role": "user", "content": [{"type": "image"}]}]
        )
        self.assertRaisesRegex(frit.InvalidArgument, "list of messages", generate, HELLO[0])
        self.assertRaisesRegex(frit.InvalidArgument, "tools is for", generate, "text", tools=[])
        self.assertRaisesRegex(frit.InvalidArgument, "Unicode", generate, "\ud800")


class Replies(WithModel):
    def setUp(self):
        self.generator = self.load()
        self.tokens = [self.generator.tokenizer.token_to_id(each) for each in SCRIPT]

    def test_a_reply_ends_with_the_tokenizers_end_token(self):
        self.assertEqual(self.generator.complete(HELLO), frit.Completion(REPLY, "stop", self.tokens[1:], 6, 0, None))
        self.assertEqual(list(self.generator.stream(HELLO)), ["Hello", " wor", "ld", " caf", "é", " ."])
        self.assertEqual(pickle.loads(pickle.dumps(self.generator)).generate([HELLO, HELLO]), [REPLY, REPLY])

    def test_each_reply_may_fill_its_own_context(self):
        longer = [{"role": "user", "content": "x" * 50}]
        for settings in ({}, {"max_new_tokens": 1000}, {"max_length": 1000}):
            replies = self.generator.complete([HELLO, longer], eos_token_id=None, **settings)
            self.assertEqual(
                [(len(each.tokens), each.finish_reason) for each in replies], [(58, "length"), (10, "length")]
            )
        self.assertRaisesRegex(frit.PromptTooLong, "context of 64", self.generator.stream, longer * 2)
        self.assertRaisesRegex(frit.PromptTooLong, "far more", self.generator.generate, longer * 10_000)

    def test_stop_is_removed_and_never_shown(self):
        for stop, pieces in (
            ("world", ["Hello", " "]),
            (["é", "lo w"], ["Hel"]),
            ("worm", ["Hello", " ", "world", " caf", "é", " ."]),
            (". And", ["Hello", " wor", "ld", " caf", "é", " ", "."]),
        ):
            self.assertEqual(list(self.generator.stream(HELLO, stop=stop)), pieces)
            self.assertEqual(self.generator.generate(HELLO, stop=stop), "".join(pieces))
        stopped = self.generator.complete(HELLO, stop="wo")
        self.assertEqual((stopped.finish_reason, stopped.tokens), ("stop", self.tokens[1:3]))
        batch = ["<|assistant|>", self.tokens[3:4]]
        self.assertEqual(self.generator.generate(batch, stop=["ld", "<|end|>"]), ["Hello wor", " café ."])

    def test_stop_strings_stay_in_the_text(self):
        completion = self.generator.complete(HELLO, stop_strings="wo")
        self.assertEqual((completion.text, completion.finish_reason), ("Hello wor", "stop"))

    def test_logprobs_are_the_models_own(self):
        table = logits_table(self.generator.tokenizer).astype(np.float64)
        expected = table - np.log(np.exp(table).sum(1, keepdims=True))
        settings = {"do_sample": True, "seed": 1, "num_return_sequences": 4, "temperature": 2, "presence_penalty": 1}
        samples = self.generator.complete([HELLO], logprobs=3, max_new_tokens=9, **settings)
        self.assertEqual(len({tuple(sample.tokens) for sample in samples}), 4)
        for sample in samples:
            self.assertEqual([each.token for each in sample.logprobs], sample.tokens)
            for last, each in zip([self.tokens[0], *sample.tokens], sample.logprobs, strict=False):
                self.assertAlmostEqual(each.logprob, expected[last, each.token], 5)
                self.assertEqual([other.token for other in each.top], np.argsort(-expected[last])[:3].tolist())
        spelled = b"".join(each.bytes for each in self.generator.complete(HELLO, logprobs=True).logprobs)
        self.assertEqual(spelled.decode(), f"{REPLY}<|end|>")

    def test_penalties_count_only_new_tokens(self):
        generator = self.load(script=["Hello", "Hello"])
        for settings, repeats in (({"frequency_penalty": 2.5}, 3), ({"presence_penalty": 8}, 1), ({}, 5)):
            self.assertEqual(generator.generate(self.tokens[1:2], max_new_tokens=5, **settings).count("Hello"), repeats)

    def test_a_schema_holds_every_sample(self):
        settings = {"json_schema": SCHEMA, "do_sample": True, "seed": 0, "num_return_sequences": 16}
        samples = self.generator.complete([HELLO, "Plain text"], **settings)
        self.assertEqual({each.finish_reason for each in samples}, {"stop"})
        answers = {tuple(json.loads(each.text).values()) for each in samples}
        self.assertEqual(answers, {(hot, kiln) for hot in (False, True) for kiln in ("gas .", "wood é")})

    def test_text_is_cleaned_up_unless_the_tokenizer_is_bpe(self):
        script = ["▁On", "▁Monday", "▁", ".", "<|end|>"]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(each, -1) for each in [*script, "?"]], 5))
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            tokenizers.pre_tokenizers.Metaspace(),
            tokenizers.decoders.Metaspace(),
        )
        generator = self.load(tokenizer=tokenizer, script=script, clean_up_tokenization_spaces=True)
        self.assertEqual(list(generator.stream("On", max_new_tokens=4)), [" Monday", "."])
        self.assertEqual(generator.generate("On", max_new_tokens=4, clean_up_tokenization_spaces=False), " Monday .")
        self.assertEqual(self.load(clean_up_tokenization_spaces=True).generate(HELLO), REPLY)

    def test_pieces_add_up_to_the_whole_text(self):
        spellings = [b" ", b" ", b".", b"'", b"s", b" n", b"'t", b"r", b"e", b"\xc3", b"\xa9", b"s\xc3", b""]
        rules = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"]

        def decode(tokens):
            return b"".join(spellings[token] for token in tokens).decode(errors="replace")

        draw = random.Random(0)
        for _ in range(1000):
            tokens = draw.choices(range(len(spellings)), k=20)
            whole = decode(tokens)
            for rule in rules:
                whole = whole.replace(rule, rule.strip())
            detokenizer, shown = Detokenizer(decode, [], True, ["s."]), ""
            for token in tokens:
                shown += "" if detokenizer.stopped else detokenizer.add(token)
            self.assertEqual(shown + detokenizer.finish(), whole.partition("s.")[0])

    def test_mistakes(self):
        for settings, error, message in (
            ({"stop": [""]}, frit.InvalidArgument, "stop must be"),
            ({"logprobs": -1}, frit.InvalidArgument, "logprobs is -1"),
            ({"logprobs": 1, "num_beams": 2}, frit.Unsupported, "beams"),
            ({"json_schema": {"type": "colour"}}, frit.InvalidArgument, "colour"),
            ({"json_schema": "{"}, frit.InvalidArgument, "not a JSON object"),
            ({"max_new_tokens": "many"}, frit.InvalidArgument, "must be an integer"),
        ):
            self.assertRaisesRegex(error, message, self.generator.generate, [HELLO, HELLO], **settings)
        with mock.patch.dict(sys.modules, llguidance=None):
            self.assertRaisesRegex(ImportError, r"frit\[chat\]", self.generator.generate, HELLO, json_schema={})

    def test_an_endless_reply_can_be_stopped(self):
        generator, threads = self.load(positions=1 << 24), threading.active_count()
        stream = generator.stream(HELLO, eos_token_id=None)
        self.assertEqual(next(stream), "Hello")
        stream.close()
        self.assertEqual(threading.active_count(), threads)
        options = frit.RunOptions()
        options.timeout = 0.01
        with self.assertRaisesRegex(frit.Fail, "stopped"):
            generator.generate([HELLO, HELLO], eos_token_id=None, run_options=options)


class CachedModel(WithModel):
    def load(self, **options):
        """A tiny Llama, with a token for each letter."""
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({chr(ord("a") + i): i for i in range(26)}, []))
        template = "{% for message in messages %}{{ message.content }}{% endfor %}"
        texts = self.folder(tokenizer=tokenizer, script=[], chat_template=template)
        folder = zoo_case("llama_sdpa_dyn18", self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "config.json").write_text('{"max_position_embeddings": 4096}')
        return frit.Generator(folder, frit.SessionOptions(**options), tokenizer=texts / "tokenizer.json")

    def test_a_second_turn_reuses_the_first(self):
        generator, messages = self.load(), [{"role": "user", "content": "kiln" * 20}]
        self.assertEqual(generator.complete(messages, max_new_tokens=2).reused_tokens, 0)
        second = generator.complete([*messages, {"role": "user", "content": "glaze"}], max_new_tokens=2)
        self.assertGreaterEqual(second.reused_tokens, 64)
        self.assertEqual(second.prompt_tokens, 85)

    def test_a_small_cache_shortens_the_context(self):
        generator = self.load(kv_cache_limit=64 << 10)
        positions, reply = generator.describe()["positions"], generator.complete([{"role": "user", "content": "kiln"}])
        self.assertLess(positions, 4096)
        self.assertEqual((len(reply.tokens), reply.finish_reason), (positions - 4, "length"))


class Terminal(WithModel):
    def command(self, *words, **model):
        return [sys.executable, "-m", "frit", "chat", self.folder(**model), *words]

    def test_piped_lines_are_turns_until_the_context_is_full(self):
        lines = "Hi\r\n\nHi\nHi\n" + "x" * 200 + "\nHi"
        result = subprocess.run(
            self.command("--system", "Be"), input=lines, capture_output=True, text=True, check=False
        )
        self.assertEqual((result.stdout, result.returncode), (f"{REPLY}\n" * 4, 1))
        self.assertRegex(result.stderr, r"(?s)oldest messages are forgotten.*208 tokens, but the model's context is 64")

    def test_ctrl_c_stops_a_reply_and_ctrl_d_leaves(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        command = self.command(positions=1 << 24, script=["<|assistant|>", "a", "a"])
        with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as chat:
            os.write(keyboard, b"Hi\n\x04")
            self.assertEqual(chat.stdout.read(5), b"> aaa")
            chat.send_signal(signal.SIGINT)
            self.assertEqual((chat.stdout.read().lstrip(b"a"), chat.wait()), (b"\n> \n", 0))

    def test_importing_frit_imports_no_library_of_an_extra(self):
        code = "import sys, frit.__main__; print(*sys.modules)"
        modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        self.assertFalse(
            {"huggingface_hub", "jinja2", "llguidance", "starlette", "tokenizers", "uvicorn"} & set(modules)
        )
