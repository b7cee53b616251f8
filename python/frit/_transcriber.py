"""Speech to text with Whisper, on Frit's decoding loop."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _audio, _model_folder
from ._errors import InvalidArgument, Unsupported
from ._generator import Generator
from ._log_mel import LogMel
from ._options import SessionOptions
from ._providers import Providers
from ._seeking import FRAMES_PER_TIMESTAMP, split
from ._tokenizer_files import TokenizerFiles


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
        self._description = self._generator.describe()
        if not self._description["is_whisper"]:
            raise InvalidArgument(f"{located} is not Whisper, by its configuration")
        if not self._description["has_encoder"]:
            raise InvalidArgument(f"{located} has no encoder; encoder_model.onnx should lie beside the decoder")
        files = TokenizerFiles(located, None)
        self._defaults = files.read_object("generation_config.json")
        self._log_mel = _log_mel_of(files)
        self._positions: int = self._description["positions"] or 448
        self._no_timestamps = self._special_token("no_timestamps_token_id", "<|notimestamps|>")
        self._generator.tokenizer  # noqa: B018  A missing one is an error now, and not after a long recording.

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
            spans, settled = split(tokens, self._no_timestamps + 1, frames)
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
        if not any(name in settings or self._description[name] for name in ("max_length", "max_new_tokens")):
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
        result = self._generator.run({"input_features": features}, **settings)
        tokens = result.sequences[0][len(earlier) : -1 if result.finish_reasons[0] == "stop" else None]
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
        tokenizer = self._generator.tokenizer
        tokens: list[int] = tokenizer.encode(f" {text.strip()}", add_special_tokens=False).ids
        if self._text(tokens) != tokenizer.decode(tokens, skip_special_tokens=False):
            raise InvalidArgument("initial_prompt holds one of the model's special tokens, expected plain text")
        return tokens

    def _text(self, tokens: list[int]) -> str:
        return str(self._generator.tokenizer.decode([token for token in tokens if token < self._no_timestamps]))

    def _language(self, prompt: list[int]) -> str:
        """An English-only model's prompt names none."""
        names = [name for name, token in (self._defaults.get("lang_to_id") or {}).items() if token in prompt]
        spelled = "".join(names) or self._generator.tokenizer.decode(prompt, skip_special_tokens=False)
        return match[1] if (match := re.search(r"<\|([a-z]{2,3})\|>", spelled)) else "en"


def _log_mel_of(files: TokenizerFiles) -> LogMel:
    """The model's own sizes come first, as a fine-tuned folder may hold the preprocessor of another."""
    members = _genai_audio(files) | files.read_object("preprocessor_config.json") | files.read_object("config.json")

    def number(*names: str, default: int) -> int:
        name = next((name for name in names if members.get(name) is not None), "")
        value = members[name] if name else default
        if not (isinstance(value, int | float) and value in range(1, 100_000)):
            raise InvalidArgument(f"the model's {name or names[0]} is {value!r}, expected a whole number, 1 to 99999")
        return int(value)

    rate, hop = number("sampling_rate", default=16000), number("hop_length", default=160)
    frames = number("chunk_length", "chunk_size", default=30) * rate // hop
    return LogMel(
        mels=number("num_mel_bins", "feature_size", "n_mel", default=80),
        frames=number("max_source_positions", default=frames // FRAMES_PER_TIMESTAMP) * FRAMES_PER_TIMESTAMP,
        rate=rate,
        hop=hop,
        fft_size=number("n_fft", default=400),
    )


def _genai_audio(files: TokenizerFiles) -> dict[str, Any]:
    """onnxruntime-genai's builder describes the features as a list of operations, of which the last makes the mels."""
    match files.read_object("audio_processor_config.json"):
        case {"feature_extraction": {"sequence": [*_, {"operation": {"attrs": dict(attributes)}}]}}:
            return attributes
    return {}
