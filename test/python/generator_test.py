import json
import pickle
import tempfile
import unittest
from pathlib import Path

import frit
import numpy as np
from support import model, zoo_case

PROMPT = {"input_ids": [[5, 17, 3]]}
# Random weights repeat one token unless they are kept from it.
SETTINGS = {"max_new_tokens": 6, "no_repeat_ngram_size": 1}


class Tokens(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.generator = frit.Generator(
            zoo_case("llama_sdpa_dyn18", cls.enterClassContext(tempfile.TemporaryDirectory()))
        )

    def test_the_callback_sees_each_new_token(self):
        steps = []
        [sequence], scores = self.generator.run(PROMPT, steps.extend, **SETTINGS)
        self.assertEqual((sequence, len(set(sequence)), scores), ([5, 17, 3, *steps], 9, []))

    def test_the_callback_can_end_the_run(self):
        self.assertEqual(len(self.generator.run(PROMPT, lambda _: False, **SETTINGS).sequences[0]), 4)
        self.assertRaises(ZeroDivisionError, self.generator.run, PROMPT, lambda _: 1 / 0)

    def test_a_callback_edits_the_logits(self):
        def count_up(prompt, tokens, logits):
            logits[tokens[-1] + 1 + prompt] = 1e9

        result = self.generator.run({"input_ids": [[5], [5]]}, edit_logits=count_up, max_new_tokens=2, eos_token_id=9)
        self.assertEqual((result.sequences, result.finish_reasons), ([[5, 6, 7], [5, 7, 9]], ["length", "stop"]))
        self.assertRaises(ZeroDivisionError, self.generator.run, PROMPT, edit_logits=lambda *_: 1 / 0)

    def test_beams_have_scores(self):
        result = self.generator.run(PROMPT, num_beams=np.int64(3), num_return_sequences=2, **SETTINGS)
        self.assertEqual(len(result.sequences), 2)
        self.assertGreaterEqual(*result.scores)

    def test_takes_settings_as_transformers_does(self):
        settings = {"sequence_bias": {(3, 9): float("inf")}, "pad_token_id": 0, "use_cache": True, "num_beam_groups": 1}
        self.assertEqual(self.generator.run(PROMPT, max_new_tokens=1, **settings).sequences, [[5, 17, 3, 9]])
        self.assertRaisesRegex(frit.Unsupported, "guidance_scale", self.generator.run, PROMPT, guidance_scale=2)

    def test_pickles(self):
        restored = pickle.loads(pickle.dumps(self.generator))
        self.assertEqual(restored.run(PROMPT, **SETTINGS), self.generator.run(PROMPT, **SETTINGS))

    def test_mistakes(self):
        self.assertRaisesRegex(frit.InvalidArgument, "max_tokens", self.generator.run, PROMPT, max_tokens=3)
        self.assertRaisesRegex(frit.NoSuchFile, "tokenizer.json", self.generator.generate, "text")
        self.assertRaisesRegex(frit.InvalidArgument, "num_beams", self.generator.stream, "text", num_beams=2)


def load(test, config, settings, **graphs):
    folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
    for name, graph in graphs.items():
        (folder / f"{name}.onnx").write_bytes(model(graph))
    for name, members in (("config", config), ("generation_config", settings)):
        if members is not None:
            (folder / f"{name}.json").write_text(json.dumps(members))
    return frit.Generator(folder)


class Words:
    """A tokenizer. The first byte of the accented letter is a token of its own."""

    PIECES = (b"a ", b"caf", b"\xc3", b"\xa9s", b". ")

    def decode(self, tokens, **_):
        return b"".join(self.PIECES[token] for token in tokens).decode(errors="replace")


class StopStrings(unittest.TestCase):
    # After each token comes the next one, in a ring of five.
    RING = f"""g (int64[b, s] input_ids) => (logits)
        <float[5, 5] table = {{{",".join(map(str, np.roll(np.eye(5), 1, 1).flat))}}}>
        {{ logits = Gather(table, input_ids) }}"""

    def ring(self, **settings):
        generator = load(self, None, {"max_new_tokens": 7} | settings, model=self.RING)
        generator.tokenizer = Words()
        return generator

    def test_each_row_ends_with_the_token_that_completes_one(self):
        generator, steps = self.ring(stop_strings=["never", "café"]), []
        result = generator.run({"input_ids": [[0], [1], [3]]}, steps.append)
        self.assertEqual(result.sequences, [[0, 1, 2, 3], [1, 2, 3], [3, 4, 0, 1, 2, 3]])
        self.assertEqual(steps, [[1, 2, 4], [2, 3, 0], [3, -1, 1], [-1, -1, 2], [-1, -1, 3]])

    def test_one_within_the_prompt_ends_nothing(self):
        padded = {"input_ids": [[4, 0], [0, 3]], "attention_mask": [[1, 1], [0, 1]]}
        self.assertEqual(self.ring().run(padded, stop_strings=".").sequences, [[4, 0, 1, 2, 3, 4], [3, 4]])

    def test_a_call_switches_them_off(self):
        self.assertEqual(len(self.ring(stop_strings="a").run({"input_ids": [[0]]}, stop_strings=None).sequences[0]), 8)

    def test_mistakes(self):
        prompt = {"input_ids": [[0]]}
        self.assertRaisesRegex(frit.Unsupported, "beams", self.ring(num_beams=2).run, prompt, stop_strings=".")
        self.assertRaisesRegex(frit.InvalidArgument, "list of strings", self.ring().run, prompt, stop_strings=[1])
        without_tokenizer = load(self, None, {"stop_strings": "."}, model=self.RING)
        self.assertRaisesRegex(frit.NoSuchFile, "stop_strings needs", without_tokenizer.run, prompt)


WORD, END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, NO_TIMES, TIME = 0, 2, 3, 4, 5, 6, 7, 8, 9


class Whisper(unittest.TestCase):
    """The logits of every step are the encoder's input."""

    def whisper(self, config=None, multilingual=True, **settings):
        settings |= {"decoder_start_token_id": START, "eos_token_id": END, "no_timestamps_token_id": NO_TIMES}
        settings["is_multilingual"] = multilingual
        if multilingual:
            settings["lang_to_id"] = {"<|en|>": ENGLISH, "<|de|>": GERMAN}
            settings["task_to_id"] = {"translate": TRANSLATE, "transcribe": TRANSCRIBE}
        return self.load(config, settings)

    def load(self, config, settings):
        return load(
            self,
            config,
            settings,
            encoder_model="g (float[b, 1, 14] input_features) => (last_hidden_state) "
            "{ last_hidden_state = Identity(input_features) }",
            decoder_model="""g (int64[b, s] input_ids, float[b, 1, 14] encoder_hidden_states) => (logits)
                <float[14, 1] zeros = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}>
                { none = Gather(zeros, input_ids) logits = Add(none, encoder_hidden_states) }""",
        )

    def speech(self):
        """A row of German and one of English."""
        features = np.zeros((2, 1, 14), np.float32)
        features[..., WORD], features[..., TIME:], features[0, 0, GERMAN], features[1, 0, ENGLISH] = 3, 2, 1, 1
        return {"input_features": features}

    def prompts(self, generator, **settings):
        return [tokens[:-1] for tokens in generator.run(self.speech(), max_new_tokens=1, **settings).sequences]

    def test_detects_each_rows_language(self):
        published = self.whisper(forced_decoder_ids=[[1, None], [2, TRANSCRIBE]])
        expected = [[START, GERMAN, TRANSCRIBE, NO_TIMES], [START, ENGLISH, TRANSCRIBE, NO_TIMES]]
        self.assertEqual(self.prompts(published), expected)
        self.assertEqual(self.prompts(published, task="translate")[0], [START, GERMAN, TRANSLATE, NO_TIMES])
        self.assertEqual(self.prompts(self.whisper())[0], [START, GERMAN, NO_TIMES])

    def test_takes_a_language_by_code_or_name(self):
        generator = self.whisper(language="german")
        for language, expected in (("en", [ENGLISH] * 2), (["English", "<|de|>"], [ENGLISH, GERMAN])):
            prompts = self.prompts(generator, language=language)
            self.assertEqual(prompts, [[START, token, TRANSCRIBE, NO_TIMES] for token in expected])
        self.assertEqual(self.prompts(generator)[1], [START, GERMAN, TRANSCRIBE, NO_TIMES])

    def test_english_only_and_older_models(self):
        english = self.whisper(multilingual=False, forced_decoder_ids=[[1, NO_TIMES]])
        self.assertEqual(self.prompts(english), [[START, NO_TIMES]] * 2)
        self.assertEqual(self.prompts(english, return_timestamps=True), [[START]] * 2)
        forced = [[1, ENGLISH], [2, TRANSCRIBE], [3, NO_TIMES]]
        config = {"model_type": "whisper", "decoder_start_token_id": START, "forced_decoder_ids": forced}
        for generator in (self.load(config, None), self.whisper(config)):
            self.assertEqual(self.prompts(generator), [[START, ENGLISH, TRANSCRIBE, NO_TIMES]] * 2)

    def test_a_given_prompt_is_left_alone(self):
        inputs = self.speech() | {"decoder_input_ids": [[START], [START]]}
        self.assertEqual(self.whisper().run(inputs, max_length=2).sequences, [[START, WORD]] * 2)

    def test_timestamps_come_in_rising_pairs(self):
        # Three timestamps together are likelier than the word, and two are not.
        tokens = self.whisper().run(self.speech(), max_new_tokens=9, return_timestamps=True).sequences[0]
        self.assertEqual(tokens, [START, GERMAN, TIME, WORD, TIME + 1, TIME + 1, WORD, TIME + 2, TIME + 2, WORD, WORD])

    def test_mistakes(self):
        for generator, settings, message in (
            (self.whisper(), {"language": "french"}, "no language 'french'; it has de, en"),
            (self.whisper(), {"language": ["de"] * 3}, "3 languages for a batch of 2"),
            (self.whisper(), {"task": "sing"}, "no task 'sing'; it has transcribe, translate"),
            (self.whisper(multilingual=False), {"language": "en"}, "English-only"),
            (self.whisper(forced_decoder_ids=[[1, None], [3, 1]]), {}, "no entry for position 2"),
        ):
            self.assertRaisesRegex(frit.InvalidArgument, message, generator.run, self.speech(), **settings)
