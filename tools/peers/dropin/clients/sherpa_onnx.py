"""sherpa-onnx's own programs, against the library that they ship with: a Piper voice, and Silero VAD on its speech."""

import importlib.metadata
import json
import re
import shutil
import sys
import time
import wave
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from common import Array

from dropin.case import Case, Trial
from dropin.clients.piper_tts import VOICE
from dropin.side import Side

TTS, VAD = "sherpa-onnx-offline-tts", "sherpa-onnx-vad"
VAD_RATE = 16000
VAD_SECONDS = 300


def installed(distribution: str, file: str) -> Path:
    return Path(str(importlib.metadata.distribution(distribution).locate_file(file)))


def read_wave(path: Path) -> Array:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768


def write_wave(path: Path, samples: Array) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, VAD_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype(np.int16).tobytes())


def run(side: Side, command: Sequence[str | Path]) -> tuple[str, float]:
    """What the program printed, and the seconds from its start to its exit."""
    shipped = {"LD_LIBRARY_PATH": str(installed("sherpa-onnx-core", "sherpa_onnx/lib"))}
    began = time.perf_counter()
    printed = side.run(command, None if side.is_frit else shipped)
    return printed, time.perf_counter() - began


def speak(folder: Path, text: str, side: Side) -> Trial:
    """The program speaks once. So its start-up is all of its time, and its steady work is the part that it reports."""
    files = {"model": "voice.onnx", "tokens": "tokens.txt", "lexicon": "lexicon.txt"}
    options = [f"--vits-{option}={folder / file}" for option, file in files.items()]
    options += ["--vits-noise-scale=0", "--vits-noise-scale-w=0", f"--num-threads={side.threads or 1}"]
    printed, seconds = run(side, [folder / TTS, *options, f"--output-filename={folder / 'spoken.wav'}", text])
    [elapsed] = re.findall(r"Elapsed seconds: ([\d.]+)", printed)
    return Trial([read_wave(folder / "spoken.wav")], seconds, float(elapsed))


def detect(folder: Path, side: Side) -> Trial:
    """The result is the speech that the program cuts out, so it shows every segment's ends."""
    model = installed("silero-vad", "silero_vad/data/silero_vad.onnx")
    command = [str(folder / VAD), f"--silero-vad-model={model}", f"--vad-num-threads={side.threads or 1}"]
    short, long = (run(side, [*command, folder / file, folder / "cut.wav"])[1] for file in ("short.wav", "long.wav"))
    return Trial([read_wave(folder / "cut.wav")], short, long - short)


def prepare(folder: Path, sentences: list[str]) -> None:
    """Gives the voice the metadata, tokens and lexicon that sherpa-onnx reads, and records it for the VAD."""
    import onnx
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    path, settings_path = (hf_hub_download("rhasspy/piper-voices", file) for file in (VOICE, f"{VOICE}.json"))
    settings = json.loads(Path(settings_path).read_text())
    rate = settings["audio"]["sample_rate"]
    model = onnx.load(path)
    metadata = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us", "has_espeak": "1"}
    onnx.helper.set_model_props(model, metadata | {"n_speakers": "1", "sample_rate": str(rate)})
    onnx.save(model, folder / "voice.onnx")
    (folder / "tokens.txt").write_text("".join(f"{key} {ids[0]}\n" for key, ids in settings["phoneme_id_map"].items()))

    voice = PiperVoice.load(path, settings_path)
    words = sorted(set(re.findall("[a-z]+", " ".join(sentences).lower())))
    (folder / "lexicon.txt").write_text("".join(f"{word} {' '.join(voice.phonemize(word)[0])}\n" for word in words))
    chunks = voice.synthesize(" ".join(sentences), SynthesisConfig(noise_scale=0, noise_w_scale=0))
    speech = np.concatenate([part for chunk in chunks for part in (chunk.audio_float_array, np.zeros(rate))])
    speech = np.interp(np.arange(0, len(speech), rate / VAD_RATE), np.arange(len(speech)), speech)
    write_wave(folder / "short.wav", speech[:VAD_RATE])
    write_wave(folder / "long.wav", np.resize(speech, VAD_SECONDS * VAD_RATE))


def cases(folder: Path) -> list[Case]:
    from samples import SENTENCES

    # Where they are installed, the programs' RPATH finds their own library before any other.
    for program in (TTS, VAD):
        shutil.copy(Path(sys.prefix, "bin", program), folder)
    if not (folder / "long.wav").exists():
        prepare(folder, SENTENCES[:3])
    return [
        Case(f"Silero VAD cuts {VAD_SECONDS} s of speech", partial(detect, folder), tolerance=0),
        Case("A medium Piper voice speaks a sentence", partial(speak, folder, SENTENCES[2]), tolerance=1e-3),
    ]
