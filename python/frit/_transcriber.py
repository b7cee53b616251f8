"""Speech to text with Whisper, on Frit's decoding loop."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import _audio, _model_folder, _seeking
from ._errors import InvalidArgument, Unsupported
from ._generator import Generator
from ._log_mel import LogMel
from ._options import SessionOptions
from ._providers import Providers


class Segment(NamedTuple):
    """A phrase, with its times in seconds from the start of the recording."""

    start: float
    end: float
    text: str


class Transcription(NamedTuple):
    """`language` is a code such as "en": the one that was given, or else detected."""

    text: str
    language: str
    segments: list[Segment]


class Transcriber:
    """A Whisper model that takes recordings of any length. Any number of threads may share it."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
    ) -> None:
        """The arguments are those of Generator."""
        located = _model_folder.locate(path)
        self._generator = Generator(located, sess_options, providers, tokenizer)
        folder = located if located.is_dir() else located.parent
        config = _read_json(folder, "config.json")
        self._defaults = _read_json(folder, "generation_config.json") or config
        if config.get("model_type") != "whisper" and not self._defaults.get("no_timestamps_token_id"):
            raise InvalidArgument(f"{folder} is not Whisper, by its config.json and generation_config.json")
        self._positions: int = config.get("max_target_positions") or 448
        self._log_mel = _log_mel_of(config, _read_json(folder, "preprocessor_config.json"))
        self._no_timestamps = self._special_token("no_timestamps_token_id", "<|notimestamps|>")

    def transcribe(
        self,
        audio: _audio.Audio,
        *,
        sample_rate: float | None = None,
        initial_prompt: str | None = None,
        condition_on_prev_tokens: bool | None = None,
        **settings: Any,
    ) -> Transcription:
        """Transcribes a file, given by its path, open or as bytes, or an array of samples.

        `sample_rate` is an array's, by default the model's 16000. `initial_prompt` is text that the model takes to
        precede the recording, such as names to spell. With `condition_on_prev_tokens`, each window also sees the text
        before it. The settings are Generator's, such as `language`, `task` and `num_beams`, and apply to each window.
        """
        settings = self._complete(settings)
        if condition_on_prev_tokens is None:
            condition_on_prev_tokens = self._defaults.get("condition_on_prev_tokens")
        context = self._encode(initial_prompt) if initial_prompt else []
        log_mel = self._log_mel
        spectrogram = log_mel(_audio.read(audio, sample_rate, log_mel.rate))

        segments, written, seek = [], [], 0
        while seek < spectrogram.length:
            prompt, tokens = self._decode_window(spectrogram.window(seek, log_mel.frames), context, settings)
            # Later windows keep the first one's language and task.
            settings |= {"language": None, "task": None, "forced_decoder_ids": list(enumerate(prompt))[1:]}
            frames = min(log_mel.frames, spectrogram.length - seek)
            spans, settled = _seeking.split(tokens, self._no_timestamps + 1, frames)
            for span in spans:
                start, end = ((seek + frame) * log_mel.hop / log_mel.rate for frame in (span.start, span.end))
                segments.append(Segment(start, end, self._text(span.tokens)))
                written += span.tokens
                if condition_on_prev_tokens:
                    context += span.tokens
            seek += settled
        return Transcription(self._text(written), self._language(prompt), segments)

    def _complete(self, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("num_return_sequences") not in (1, None):
            raise InvalidArgument("a recording has one transcription, so num_return_sequences must be 1")
        implied = {"num_return_sequences": 1, "return_timestamps": True, "no_timestamps_token_id": self._no_timestamps}
        # Generator's own default, 20 new tokens, would cut most windows short.
        if not any(name in settings or self._defaults.get(name) for name in ("max_length", "max_new_tokens")):
            implied["max_length"] = self._positions
        temperature = settings.get("temperature")
        if isinstance(temperature, list | tuple):
            raise Unsupported("Frit does not fall back through several temperatures; give one, or none")
        # For Whisper, transformers lets the temperature decide.
        if temperature is not None:
            implied["do_sample"] = bool(temperature)
        return implied | settings

    def _decode_window(
        self, features: Any, context: list[int], settings: Mapping[str, Any]
    ) -> tuple[list[int], list[int]]:
        """The prompt from its start token on, and the new tokens without an end token."""
        earlier = []
        if context:
            # Half of the positions are left for the new text.
            kept = context[-(self._positions // 2 - 1) :]
            earlier = [self._special_token("prev_sot_token_id", "<|startofprev|>"), *kept]
            settings = {**settings, "prompt_ids": earlier}
        tokens = self._generator.run({"input_features": features}, **settings).sequences[0][len(earlier) :]
        ends = settings.get("eos_token_id", self._defaults.get("eos_token_id"))
        if tokens[-1] in (ends if isinstance(ends, list | tuple) else [ends]):
            tokens.pop()
        # Either the prompt ends in <|notimestamps|>, or the first new token is a timestamp.
        length = next((index for index, token in enumerate(tokens) if token >= self._no_timestamps), len(tokens))
        length += tokens[length : length + 1] == [self._no_timestamps]
        return tokens[:length], tokens[length:]

    def _special_token(self, setting: str, spelling: str) -> int:
        token = self._defaults.get(setting) or self._generator.tokenizer.token_to_id(spelling)
        if not isinstance(token, int):
            raise InvalidArgument(f"generation_config.json has no {setting}, and the tokenizer has no {spelling}")
        return token

    def _encode(self, text: str) -> list[int]:
        if not isinstance(text, str):
            raise InvalidArgument(f"initial_prompt is a {type(text).__name__}, expected a str")
        tokens: list[int] = self._generator.tokenizer.encode(f" {text.strip()}", add_special_tokens=False).ids
        start = self._special_token("decoder_start_token_id", "<|startoftranscript|>")
        # The end token comes just before the start token, and all other special ones after it.
        if special := [token for token in tokens if token >= start - 1]:
            spelling = self._generator.tokenizer.decode(special[:1], skip_special_tokens=False)
            raise InvalidArgument(f"initial_prompt holds the special token {spelling}, expected plain text")
        return tokens

    def _text(self, tokens: list[int]) -> str:
        return str(self._generator.tokenizer.decode([token for token in tokens if token < self._no_timestamps]))

    def _language(self, prompt: list[int]) -> str:
        """An English-only model's prompt names none."""
        names = [name for name, token in (self._defaults.get("lang_to_id") or {}).items() if token in prompt]
        spelled = "".join(names) or self._generator.tokenizer.decode(prompt, skip_special_tokens=False)
        return match[1] if (match := re.search(r"<\|([a-z]{2,3})\|>", spelled)) else "en"


def _read_json(folder: Path, name: str) -> dict[str, Any]:
    """An export's configuration lies beside its files, or above their folder "onnx". Empty if there is none."""
    for place in (folder / "onnx", folder, *([folder.parent] if folder.name == "onnx" else [])):
        if (path := place / name).is_file():
            try:
                members = json.loads(path.read_bytes())
            except ValueError as error:
                raise InvalidArgument(f"{path} is not JSON: {error}") from None
            if not isinstance(members, dict):
                raise InvalidArgument(f"{path} holds a {type(members).__name__}, expected a JSON object")
            return members
    return {}


def _log_mel_of(config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> LogMel:
    def number(members: Mapping[str, Any], name: str, default: int) -> int:
        value = members.get(name)
        if value is not None and not (isinstance(value, int | float) and value in range(1, 100_000)):
            file = "config.json" if members is config else "preprocessor_config.json"
            raise InvalidArgument(f"{name} is {value!r} in {file}, expected a whole number from 1 to 99999")
        return int(value or default)

    rate, hop = number(preprocessor, "sampling_rate", 16000), number(preprocessor, "hop_length", 160)
    positions = number(preprocessor, "chunk_length", 30) * rate // hop // _seeking.FRAMES_PER_TIMESTAMP
    return LogMel(
        mels=number(config, "num_mel_bins", number(preprocessor, "feature_size", 80)),
        frames=number(config, "max_source_positions", positions) * _seeking.FRAMES_PER_TIMESTAMP,
        rate=rate,
        hop=hop,
        fft_size=number(preprocessor, "n_fft", 400),
    )
