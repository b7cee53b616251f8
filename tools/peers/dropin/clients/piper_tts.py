"""piper-tts' first example: a sentence, spoken. The noise is off, so that both sides give one waveform."""

from pathlib import Path

from dropin.case import Case, Work, in_python

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def start(voice_file: str, text: str) -> Work:
    from piper import PiperVoice, SynthesisConfig

    voice, settings = PiperVoice.load(voice_file), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [chunk.audio_float_array for chunk in voice.synthesize(text, settings)]


def cases(folder: Path) -> list[Case]:
    from huggingface_hub import hf_hub_download
    from samples import SENTENCES

    voice, _ = (hf_hub_download("rhasspy/piper-voices", file, local_dir=folder) for file in (VOICE, f"{VOICE}.json"))
    # Against float64, the waveform is off by 1e-4 in ONNX Runtime.
    return [Case("A medium voice speaks a sentence", in_python(start, voice, SENTENCES[0]), tolerance=1e-3)]
