import io
import json
import pickle
import shutil
import struct
import subprocess
import sys
import tempfile
import tracemalloc
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import av
import frit
import numpy as np
import tokenizers
from frit import _audio
from frit._log_mel import LogMel
from frit._seeking import split
from support import zoo_case

RATE = 16000


def tone(rate=RATE, seconds=1.0):
    """A chirp, so that a shift in time shows."""
    time = np.arange(round(rate * seconds)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 150 * time) * time)).astype(np.float32)


def read(audio, sample_rate=None):
    return np.concatenate(list(_audio.read(audio, sample_rate, RATE)))


def encode(container, codec, rate=44100, layout="stereo", seconds=1.0, video=False, **options):
    data = io.BytesIO()
    with av.open(data, "w", container, options=options) as writer:
        writer.metadata["title"] = "caf?"
        pictures = writer.add_stream("mpeg4", width=16, height=16) if video else None
        stream = writer.add_stream(codec, rate=rate, layout=layout) if codec else None
        if pictures:
            writer.mux(pictures.encode(av.VideoFrame(16, 16)) + pictures.encode(None))
        if stream:
            channels = np.repeat(tone(rate, seconds), av.AudioLayout(layout).nb_channels)
            frame = av.AudioFrame.from_ndarray(channels[None], format="flt", layout=layout)
            frame.sample_rate, frame.pts = rate, 0
            writer.mux(stream.encode(frame) + stream.encode(None))
    return data.getvalue()


class Audio(unittest.TestCase):
    def assert_is_the_tone(self, samples, error, extra=1):
        """A lossy codec may add `extra` samples. The filter that resamples blurs the ends."""
        self.assertEqual(samples.dtype, np.float32)
        self.assertIn(len(samples), range(RATE - 1, RATE + extra + 1))
        self.assertLess(np.abs(samples[: RATE - 500] - tone()[:-500])[500:].max(), error)

    def assert_refused(self, message, audio, sample_rate=None):
        self.assertRaisesRegex(frit.InvalidArgument, message, read, audio, sample_rate)

    def test_lossless_files(self):
        for codec in ("u8", "s16le", "s24le", "s32le", "f32le", "f64le", "mulaw"):
            with self.subTest(codec):
                error = 2e-2 if codec in ("u8", "mulaw") else 1e-3
                self.assert_is_the_tone(read(encode("wav", f"pcm_{codec}")), error)
        for rate, layout in ((8000, "mono"), (16000, "mono"), (96000, "7.1")):
            self.assert_is_the_tone(read(encode("flac", "flac", rate, layout)), 1e-3)

    def test_lossy_files_and_video(self):
        for data in (
            encode("mp3", "libmp3lame"),
            encode("ogg", "libopus", 48000),
            encode("ipod", "aac"),
            encode("mp4", "aac", video=True),
            encode("webm", "libopus", 48000),
        ):
            self.assert_is_the_tone(read(data), 0.1, extra=400)

    def test_paths_and_open_files(self):
        data = encode("wav", "pcm_s16le")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in ("über 1%d.wav", "concat:a|b", "wrong.mp3"):
            (folder / name).write_bytes(data)
            np.testing.assert_array_equal(read(folder / name), read(data))
        just_written = io.BytesIO()
        just_written.write(data)
        pipe = mock.Mock(["read"], read=io.BytesIO(data).read)
        for file in (just_written, pipe):
            np.testing.assert_array_equal(read(file), read(data))
        self.assertFalse(just_written.closed)
        with open(folder / "wrong.mp3") as text:
            self.assert_refused("mode 'rb'", text)
        self.assert_refused("cannot read", folder)

    def test_a_name_is_only_ever_a_local_file(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "a.mp3").write_bytes(encode("mp3", "libmp3lame"))
        for name in (f"file://{folder}/a.mp3", f"concat:{folder}/a.mp3", f"{folder}/b.mp3"):
            self.assertRaisesRegex(frit.NoSuchFile, "no file", read, name)
        (folder / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.mp3\n")
        (folder / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.mp3\n#EXT-X-ENDLIST\n")
        for name in ("list.ffconcat", "list.m3u8"):
            self.assert_refused(name, folder / name)

    def test_files_as_programs_leave_them(self):
        clean = encode("wav", "pcm_s16le")
        size = clean.index(b"data") + 4
        for unknown in (struct.pack("<I", 0xFFFF_FFFF), struct.pack("<I", 0x7FFF_F000)):
            piped = clean[:4] + unknown + clean[8:size] + unknown + clean[size + 4 :]
            np.testing.assert_array_equal(read(piped), read(clean))
        np.testing.assert_array_equal(read(clean.replace(b"caf?", "café".encode("latin-1"))), read(clean))
        self.assertGreater(len(read(encode("mp3", "libmp3lame", write_xing="0"))), RATE)
        joined = encode("adts", "aac", 48000) + encode("adts", "aac", 22050, "mono")
        self.assertAlmostEqual(len(read(joined)) / RATE, 2, delta=0.15)

    def test_damage_within_a_stream_is_passed_over(self):
        data = encode("mp3", "libmp3lame")
        with self.assertWarnsRegex(UserWarning, "damaged"):
            self.assertGreater(len(read(data + b"junk" * 200 + data[200:])), 1.8 * RATE)

    def test_bad_files(self):
        self.assert_refused("is empty", b"")
        self.assert_refused("not audio", b"Dear reader,\n" * 100)
        self.assert_refused("no audio track", encode("mp4", None, video=True))
        header = encode("wav", "pcm_s16le")[:44]
        self.assert_refused("cut short", header)
        for container, codec in {
            "wav": "pcm_s16le",
            "flac": "flac",
            "mp3": "libmp3lame",
            "ipod": "aac",
            "matroska": "flac",
        }.items():
            with self.subTest(container):
                data = encode(container, codec, 16000, seconds=3)
                self.assert_refused("cut short", data[: len(data) // 2])
        data = encode("wav", "pcm_f32le")
        self.assert_refused("NaN", data[:-8] + struct.pack("<2f", np.nan, 0))
        self.assert_refused("a file states its own", data, 44100)

    def test_arrays(self):
        samples = tone()
        np.testing.assert_array_equal(read(samples), samples)
        apart = np.stack([samples + 0.25, samples - 0.25])
        for array in (samples.tolist(), samples[None], samples[:, None], apart, apart.T, samples.astype(">f8")):
            self.assert_is_the_tone(read(array), 1e-6)
        for dtype in (np.int16, np.int32):
            self.assert_is_the_tone(read((apart.T * np.iinfo(dtype).max).astype(dtype)), 1e-4)
        self.assert_is_the_tone(read((samples * 128 + 128.5).astype(np.uint8)), 1e-2)
        for rate in (8000, 44100.0, np.int64(192000)):
            self.assert_is_the_tone(read(tone(rate), rate), 1e-3)

    def test_bad_arrays(self):
        self.assert_refused("no samples", np.zeros(0))
        self.assert_refused("no samples", np.zeros((0, 2)), 44100)
        self.assert_refused("NaN", [0.0, np.nan])
        self.assert_refused("from -1 to 1", tone() * 32767)
        self.assert_refused("full scale of int64", [0, 1000])
        for shape in ((2, 2), (80, 3000), (2, 2, 100)):
            self.assert_refused("expected .samples.", np.zeros(shape))
        for thing in (None, 0.5, {"array": [0.0]}, ["a.wav"], (RATE, tone())):
            self.assert_refused("expected a path", thing)
        for rate in (0, 44.1, "16000", np.nan):
            self.assert_refused("sample_rate", tone(), rate)

    def test_pyav_is_needed_only_for_files_and_resampling(self):
        with mock.patch.dict(sys.modules, av=None):
            self.assertEqual(len(read(tone())), RATE)
            self.assertRaisesRegex(ImportError, r"frit\[speech\]", read, b"RIFF")
        subprocess.run([sys.executable, "-c", "import frit, sys; assert 'av' not in sys.modules"], check=True)


def plain_log_mel(samples, mels):
    """By the definitions, on the whole signal."""
    padded = np.pad(samples.astype(float), 200, "reflect")
    frames = np.array([padded[start : start + 400] for start in range(0, len(samples) - 159, 160)])
    powers = np.abs(np.fft.rfft(frames * np.sin(np.pi * np.arange(400) / 400) ** 2)) ** 2
    scale = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), mels + 2)
    corners = np.where(scale < 15, scale * 200 / 3, 1000 * 6.4 ** ((scale - 15) / 27))[:, None]
    low, peak, high, hertz = corners[:-2], corners[1:-1], corners[2:], np.arange(201) * 40
    filters = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0) * 2 / (high - low)
    logs = np.log10((powers @ filters.T).clip(1e-10))
    return logs.clip(logs.max() - 8) / 4 + 1


class Features(unittest.TestCase):
    def test_any_length_in_any_pieces(self):
        noise = np.random.default_rng(0).normal(0, 0.1, 9000).astype(np.float32) * (np.arange(9000) % 4000 < 3000)
        for mels in (80, 128):
            log_mel = LogMel(mels, 40, RATE, 160, 400)
            for length in (1, 150, 560, 3001, 6100, 6399, 6400, 6401, 6560, 9000):
                expected = plain_log_mel(np.pad(noise[:length], (0, max(6400 - length, 0))), mels)
                for pieces in (1, 50):
                    spectrogram = log_mel(np.array_split(noise[:length], pieces))
                    np.testing.assert_allclose(spectrogram.features, expected, atol=1e-4, err_msg=str(length))
                    self.assertEqual(spectrogram.length, max(length // 160, 1))

    def test_holds_the_features_and_not_the_samples(self):
        samples = np.broadcast_to(np.int16(1), (48000 * 240, 2))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        features = LogMel(80, 3000, RATE, 160, 400)(_audio.read(samples, 48000, RATE)).features
        self.assertLess(tracemalloc.get_traced_memory()[1], features.nbytes + 12e6)


# The zoo's Whisper has 101 tokens, and a window of 40 frames, or 0.4 s.
SPECIAL = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startofprev", "notimestamps"]
END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, PREVIOUS, NO_TIMES, T = range(72, 81)


class Seeking(unittest.TestCase):
    def test_rules(self):
        first, second = [T, 1, T + 5], [T + 6, 2, 3, T + 9]
        for tokens, spans, settled in (
            (first + second, [(0, 10, first), (12, 18, second)], 40),
            (first + second + [T + 9], [(0, 10, first), (12, 18, second)], 18),
            (first + second[:-1], [(0, 10, first)], 10),
            (second, [(0, 18, second)], 40),
            ([T, 1], [(0, 40, [T, 1])], 40),
            ([1, 2], [(0, 40, [1, 2])], 40),
            ([], [(0, 40, [])], 40),
            # These would hear the same window for ever.
            ([T, T], [(0, 0, [T])], 40),
            ([1, T, T, 2], [(0, 0, [1, T])], 40),
        ):
            self.assertEqual(split(tokens, T, 40), (spans, settled))


class Transcribing(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.models = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        for part in ("encoder", "decoder"):
            (zoo_case(f"whisper_{part}_dyn18", cls.models) / "model.onnx").rename(cls.models / f"{part}_model.onnx")
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(END)}, "w0"))
        words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        words.add_special_tokens([f"<|{name}|>" for name in SPECIAL])
        words.save(str(cls.models / "tokenizer.json"))

    def folder(self, **changes):
        """With the models in a subfolder, as on the hub."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(self.models, folder / "onnx", ignore=shutil.ignore_patterns("zoo", "*.json"))
        shutil.copy(self.models / "tokenizer.json", folder)
        config = {"model_type": "whisper", "num_mel_bins": 16, "max_source_positions": 20, "max_target_positions": 16}
        settings = {
            "decoder_start_token_id": START,
            "eos_token_id": END,
            "no_timestamps_token_id": NO_TIMES,
            "suppress_tokens": list(range(START, NO_TIMES)),
            "lang_to_id": {"<|en|>": ENGLISH, "<|de|>": GERMAN},
            "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
            "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
        }
        for name, members in (("config", config), ("generation_config", settings | changes)):
            (folder / f"{name}.json").write_text(json.dumps(members), encoding="utf-8")
        return folder

    def scripted(self, windows, *arguments, folder=None, **settings):
        """The real loop builds each prompt, and `windows` say what follows it. Also gives the prompts and features."""
        run, windows, prompts, features = frit.Generator.run, iter(windows), [], []

        def follow_the_script(generator, inputs, **settings):
            prompts.append(run(generator, inputs, **settings | {"max_new_tokens": 1}).sequences[0][:-1])
            features.append(inputs["input_features"][0].T)
            result = frit.Generated([prompts[-1] + next(windows)], [])
            result.finish_reasons = ["stop" if result.sequences[0][-1] == END else "length"]
            return result

        with mock.patch.object(frit.Generator, "run", follow_the_script):
            return frit.Transcriber(folder or self.folder()).transcribe(*arguments, **settings), prompts, features

    WINDOWS = ([T, 1, T + 5, T + 5, 2, T + 15, T + 15, 3, END], [T + 1, 3, T + 4, T + 8, 4, T + 9, END], [T, 5, END])

    def test_windows_follow_the_timestamps(self):
        result, prompts, features = self.scripted(self.WINDOWS, tone(), language="German", task="translate")
        segments = [(0, 0.1, "w1"), (0.1, 0.3, "w2"), (0.32, 0.38, "w3"), (0.46, 0.48, "w4"), (0.7, 1, "w5")]
        self.assertEqual(result, ("w1 w2 w3 w4 w5", "de", segments))
        self.assertEqual(prompts, [[START, GERMAN, TRANSLATE]] * 3)
        whole = np.pad(plain_log_mel(tone(), 16), ((0, 10), (0, 0)))
        np.testing.assert_allclose(features, [whole[:40], whole[30:70], whole[70:]], atol=1e-4)

    def test_the_language_is_detected_once(self):
        for forced, task in (([[1, None], [2, TRANSCRIBE]], [TRANSCRIBE]), (None, [])):
            result, prompts, _ = self.scripted(self.WINDOWS, tone(), folder=self.folder(forced_decoder_ids=forced))
            self.assertEqual(prompts, [[START, {"en": ENGLISH, "de": GERMAN}[result.language], *task]] * 3)

    def test_an_english_only_model(self):
        english = {"is_multilingual": False, "lang_to_id": None, "forced_decoder_ids": [[1, NO_TIMES]]}
        result, prompts, _ = self.scripted(self.WINDOWS, tone(), folder=self.folder(**english))
        self.assertEqual((result.language, prompts), ("en", [[START]] * 3))

    def test_without_timestamps_a_window_is_a_segment(self):
        result, prompts, _ = self.scripted(
            [[1, END], [2, 3]], tone(seconds=0.5), language="en", return_timestamps=False
        )
        self.assertEqual(result.segments, [(0, 0.4, "w1"), (0.4, 0.5, "w2 w3")])
        self.assertEqual(prompts, [[START, ENGLISH, TRANSCRIBE, NO_TIMES]] * 2)

    def test_earlier_text(self):
        def earlier(**settings):
            result, prompts, _ = self.scripted(self.WINDOWS, tone(), **settings)
            self.assertEqual(result.text, "w1 w2 w3 w4 w5")
            return [prompt[: prompt.index(START)] for prompt in prompts]

        self.assertEqual(earlier(initial_prompt="w8 w9"), [[PREVIOUS, 8, 9]] * 3)
        first, second = [PREVIOUS, T, 1, T + 5, T + 5, 2, T + 15], [PREVIOUS, T + 15, *self.WINDOWS[1][:-1]]
        self.assertEqual(earlier(condition_on_prev_tokens=True), [[], first, second])
        both = earlier(condition_on_prev_tokens=True, initial_prompt="w8 w9")
        self.assertEqual(both, [[PREVIOUS, 8, 9], [PREVIOUS, 9, *first[1:]], second])

    def test_random_weights_reach_the_end_alike_from_any_thread(self):
        transcriber = pickle.loads(pickle.dumps(frit.Transcriber(self.folder())))
        data = encode("flac", "flac", seconds=1.5)
        searches = [{}, {"num_beams": 2}, {"temperature": 1.0, "seed": 1}, {"condition_on_prev_tokens": True}]
        alone = [transcriber.transcribe(data, **search) for search in searches]
        self.assertNotEqual(alone[0], alone[2])
        for result in alone:
            self.assertEqual(result.text.split(), " ".join(segment.text for segment in result.segments).split())
            self.assertGreater(result.segments[-1].end, 1)
        with ThreadPoolExecutor(4) as threads:
            together = threads.map(lambda search: transcriber.transcribe(data, **search), searches * 2)
            self.assertEqual(list(together), alone * 2)

    def test_sizes_may_come_from_genais_file(self):
        folder = self.folder()
        (folder / "config.json").write_text('{"max_source_positions": 20, "max_target_positions": 16}')
        steps = [{"operation": {"type": "AudioDecoder"}}, {"operation": {"attrs": {"n_mel": 16}}}]
        (folder / "audio_processor_config.json").write_text(json.dumps({"feature_extraction": {"sequence": steps}}))
        self.assertEqual(
            frit.Transcriber(folder).transcribe(tone()), frit.Transcriber(self.folder()).transcribe(tone())
        )

    def test_mistakes(self):
        folder = self.folder()
        transcriber = frit.Transcriber(folder)
        for settings, message in (
            ({"language": "french"}, "no language 'french'"),
            ({"beam_size": 5}, "unknown setting 'beam_size'"),
            ({"num_return_sequences": 2}, "one transcription"),
            ({"initial_prompt": "w1 <|de|>"}, "special tokens"),
            ({"temperature": (0, 0.2)}, "several temperatures"),
        ):
            self.assertRaisesRegex(frit.Fail, message, transcriber.transcribe, tone(), **settings)
        for text, message in (('\ufeff{"hop_length": 0}', "hop_length is 0"), ("{", "not JSON"), ("[]", "object")):
            (folder / "preprocessor_config.json").write_text(text, encoding="utf-8")
            self.assertRaisesRegex(frit.InvalidArgument, message, frit.Transcriber, folder)
        other = zoo_case("llama_sdpa_dyn18", folder)
        self.assertRaisesRegex(frit.InvalidArgument, "not Whisper", frit.Transcriber, other)
