"""Turns a file or an array into mono float32 samples at one rate, a piece at a time."""

import io
import itertools
import numbers
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _extras
from ._errors import InvalidArgument, NoSuchFile, warn

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

Audio = str | os.PathLike[str] | bytes | IO[bytes] | ArrayLike
Samples = NDArray[np.float32]

_PIECE = 1 << 17  # In samples: few calls into NumPy, on arrays that stay in the cache.
_MOST_CHANNELS = 8
_RATES = range(1000, 1_000_001)
# Gain and lossy codecs overshoot full scale, but never by 40 dB. Integers that were cast to floats do.
_LOUDEST = 100
# A program that writes WAV to a pipe cannot know the size, and declares about 2 or 4 GiB.
_UNKNOWN_WAV_SIZE = 0x7F00_0000


def read(audio: Audio, given_rate: float | None, rate: int) -> Iterator[Samples]:
    """`given_rate` is an array's, by default `rate`."""
    if isinstance(audio, str | os.PathLike | bytes) or hasattr(audio, "read"):
        if given_rate is not None:
            raise InvalidArgument("sample_rate is for arrays; a file states its own")
        return _read_file(audio, rate)
    if given_rate is not None and not (isinstance(given_rate, numbers.Real) and given_rate in _RATES):
        raise InvalidArgument(f"sample_rate is {given_rate!r}, expected a whole number of hertz, such as 44100")
    pieces = _checked(_read_array(audio), "the array")
    return pieces if given_rate in (None, rate) else _resample(_as_frames(pieces, int(given_rate or rate)), rate)


def _import_av() -> Any:
    return _extras.require("av", "reading or resampling audio", "speech")


def _checked(pieces: Iterable[Samples], name: str) -> Iterator[Samples]:
    is_empty = True
    for piece in pieces:
        peak = np.abs(piece).max()
        if not np.isfinite(peak):
            raise InvalidArgument(f"{name} holds NaN or infinity")
        if peak > _LOUDEST:
            raise InvalidArgument(
                f"{name} holds a sample of size {peak:g}, but floats should lie from -1 to 1; "
                "give integer samples in their own type, such as int16, or divide them by their full scale"
            )
        is_empty = False
        yield piece
    if is_empty:
        raise InvalidArgument(f"{name} holds no samples")


def _mix_down(channels: NDArray[Any]) -> Samples:
    """FFmpeg's own mix of floats is 3 dB louder than the mean."""
    mono: Samples = channels[0].astype(np.float32)
    for channel in channels[1:]:
        mono += channel
    mono /= len(channels)
    return mono


def _read_array(audio: Any) -> Iterator[Samples]:
    expected = "expected a path, a binary file, or an array of samples"
    try:
        array = np.asarray(audio)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidArgument(f"the audio is a {type(audio).__name__}, {expected}: {error}") from None
    if array.dtype.kind not in "fiu" or array.ndim == 0:
        raise InvalidArgument(f"the audio is a {type(audio).__name__} that makes an array of {array.dtype}, {expected}")
    is_integer = array.dtype.kind != "f"
    if is_integer and array.itemsize > 4:
        raise InvalidArgument(
            f"the full scale of {array.dtype} samples is unknown; give int16, int32 or uint8, or floats from -1 to 1"
        )
    channels = _by_channel(array)
    for start in range(0, channels.shape[1], _PIECE):
        piece = _mix_down(channels[:, start : start + _PIECE])
        if is_integer:
            piece /= 2.0 ** (8 * array.itemsize - 1)
            piece -= array.dtype.kind == "u"
        yield piece


def _by_channel(array: NDArray[Any]) -> NDArray[Any]:
    """Libraries disagree on which axis has the channels, so the short one does."""
    if array.size == 0 or array.size == max(array.shape):
        return array.reshape(1, array.size)
    if array.ndim != 2 or not min(array.shape) <= _MOST_CHANNELS < max(array.shape):
        raise InvalidArgument(
            f"the audio has shape {array.shape}, expected [samples], [samples, channels] or [channels, samples], "
            f"with at most {_MOST_CHANNELS} channels and more samples than that"
        )
    return array if len(array) <= _MOST_CHANNELS else array.T


def _as_frames(pieces: Iterable[Samples], rate: int) -> Iterator["AudioFrame"]:
    for piece in pieces:
        frame = _import_av().AudioFrame.from_ndarray(piece[None], format="flt", layout="mono")
        frame.sample_rate = rate
        yield frame


def _resample(frames: Iterable["AudioFrame"], rate: int) -> Iterator[Samples]:
    # A resampler takes one kind of frame, and the kind may change where recordings were joined.
    for _, alike in itertools.groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = _import_av().AudioResampler("flt", rate=rate, frame_size=_PIECE)
        # groupby has read the next frame by the time that None flushes this resampler.
        for frame in itertools.chain(alike, [None]):
            for piece in resampler.resample(frame):
                yield _mix_down(piece.to_ndarray().reshape(piece.samples, -1).T)


def _read_file(source: Any, rate: int) -> Iterator[Samples]:
    av = _import_av()
    with ExitStack() as stack:
        # FFmpeg never gets a name to open, as it would take some for URLs.
        if isinstance(source, str | os.PathLike):
            file = stack.enter_context(_open(source))
        else:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
        name = file.name if isinstance(getattr(file, "name", None), str) else "the file"
        if isinstance(file, io.TextIOBase):
            raise InvalidArgument(f"{name} is open as text; open it with mode 'rb'")
        if hasattr(file, "seekable") and file.seekable():
            _check_size(file, name)
        # Nor may a playlist have it open anything else.
        options: dict[str, Any] = {"container_options": {"protocol_whitelist": "none"}}
        # Python 3.10 gets an older PyAV, which fails on tags that are not UTF-8.
        if int(av.__version__.partition(".")[0]) < 19:
            options["metadata_errors"] = "replace"
        try:
            container = stack.enter_context(av.open(file, "r", **options))
            yield from _checked(_resample(_decode(container, name), rate), name)
        except av.FFmpegError as error:
            raise InvalidArgument(f"{name} is not audio, or is damaged or cut short: {error.strerror}") from None


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    try:
        return open(path, "rb")
    except (FileNotFoundError, NotADirectoryError):
        advice = "; download it first, as only local files are read" if "://" in str(path) else ""
        raise NoSuchFile(f"there is no file {path}{advice}") from None
    except (OSError, ValueError) as error:
        raise InvalidArgument(f"cannot read {path}: {error}") from None


def _check_size(file: IO[bytes], name: str) -> None:
    """Leaves the file at its start. FFmpeg reads a WAV file to wherever it ends, whatever its header says."""
    file.seek(0)
    header = file.read(12)
    file.seek(0, os.SEEK_END)
    size = file.tell()
    file.seek(0)
    if not header:
        raise InvalidArgument(f"{name} is empty")
    declared = int.from_bytes(header[4:8], "little")
    # Writers are often off by the size of a header.
    if header[:4] + header[8:] == b"RIFFWAVE" and size + 1024 < declared < _UNKNOWN_WAV_SIZE:
        raise InvalidArgument(f"{name} is cut short: it has {size} of the {declared + 8} bytes that its header states")


def _decode(container: "InputContainer", name: str) -> Iterator["AudioFrame"]:
    if not container.streams.audio:
        raise InvalidArgument(f"{name} has no audio track")
    stream = max(container.streams.audio, key=lambda track: bool(track.disposition & track.disposition.default))
    reached, damaged = 0.0, 0
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except _import_av().InvalidDataError:
            # Players pass over these too. Often they are only the tags between or after the frames of an MP3 file.
            damaged += 1
            continue
        for frame in frames:
            reached = max(reached, frame.time or 0) + frame.samples / frame.sample_rate
            yield frame
    if reached + 0.5 < (stated := _stated_seconds(container, stream)):
        raise InvalidArgument(f"{name} is cut short: it has {reached:.1f} of the {stated:.1f} s that its header states")
    if damaged and reached:
        warn(f"{name} is damaged: {damaged} of its packets could not be decoded, and are left out")


def _stated_seconds(container: "InputContainer", stream: "AudioStream") -> float:
    """Zero where FFmpeg only estimates the length, as it may be far off."""
    formats = set(container.format.name.split(","))
    if "matroska" in formats and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    # The optional header that gives an MP3 file its length also gives it a start time.
    if formats & {"aiff", "flac", "mp4"} or ("mp3" in formats and stream.start_time):
        return float((stream.duration or 0) * (stream.time_base or 0))
    return 0
