"""Whisper's features: the log-mel spectrogram, as transformers' WhisperFeatureExtractor computes it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_TOP_HERTZ = 8000
_SILENCE = -10  # The least log10 of a power.
_DYNAMIC_RANGE = 8  # What lies further below the loudest power is raised to that level.


@dataclass(frozen=True)
class Spectrogram:
    features: Floats  # [frames, mels]. For a short recording, silence fills it up to one window.
    length: int  # The recording's own frames.

    def window(self, start: int, frames: int) -> Floats:
        """[1, mels, frames], with zeros past the end."""
        part = self.features[start : start + frames]
        window = np.zeros((1, part.shape[1], frames), np.float32)
        window[0, :, : len(part)] = part.T
        return window


class LogMel:
    """`frames` is the length of the model's window, and `hop` and `fft_size` are in samples."""

    def __init__(self, mels: int, frames: int, rate: int, hop: int, fft_size: int) -> None:
        self.frames, self.rate, self.hop = frames, rate, hop
        self._fft_size = fft_size
        self._hann = np.hanning(fft_size + 1)[:-1].astype(np.float32)
        self._filters = _mel_filters(mels, np.linspace(0, rate // 2, fft_size // 2 + 1))

    def __call__(self, pieces: Iterable[Floats]) -> Spectrogram:
        """The loudest frame sets the floor of all, so all are kept. The samples are not."""
        margin = self._fft_size // 2  # Frames are centred, on a signal that is mirrored at both ends.
        window = self.frames * self.hop
        powers = bytearray()  # It grows in place, where joining arrays would need twice the memory.
        pending, count = np.empty(0, np.float32), 0
        for piece in pieces:
            pending, count = np.concatenate([pending, piece]), count + len(piece)
            if len(pending) >= self._fft_size + self.hop:
                pending = pending if powers else np.pad(pending, (margin, 0), "reflect")
                # The last frame waits, as its samples are the ones to mirror if the recording ends here.
                ready = (len(pending) - self._fft_size) // self.hop
                powers += self._log_powers(pending, ready).tobytes()
                pending = pending[ready * self.hop :]

        # A short recording is padded with zeros, of which only the first share a frame with its samples.
        zeros = min(max(window - count, 0), self._fft_size)
        pending = np.pad(np.pad(pending, (0, zeros)), (0 if powers else margin, margin), "reflect")
        powers += self._log_powers(pending, (len(pending) - self._fft_size) // self.hop).tobytes()
        silent_frames = max(self.frames - (count + zeros) // self.hop, 0)
        powers += np.full((silent_frames, len(self._filters)), _SILENCE, np.float32).tobytes()

        features = np.frombuffer(powers, np.float32).reshape(-1, len(self._filters))
        np.maximum(features, np.max(features) - _DYNAMIC_RANGE, out=features)
        features += 4
        features /= 4
        return Spectrogram(features, max(count // self.hop, 1))

    def _log_powers(self, samples: Floats, frames: int) -> Floats:
        """[frames, mels]."""
        spectra = np.fft.rfft(sliding_window_view(samples, self._fft_size)[:: self.hop][:frames] * self._hann)
        by_bin = np.ascontiguousarray((spectra.real**2 + spectra.imag**2).T, np.float32)
        # A filter spans a few bins. A dense product would also wake BLAS's threads, which then spin beside Frit's.
        mels = np.stack([np.einsum("b,bf->f", weights, by_bin[bins]) for bins, weights in self._filters])
        logs: Floats = np.log10(np.maximum(mels, np.float32(10.0**_SILENCE)))
        return logs.T


def _mel_filters(mels: int, hertz: NDArray[np.float64]) -> list[tuple[slice, Floats]]:
    """Triangles of equal area over the bins at `hertz`, each as the bins that it spans and their weights."""
    # Slaney's mel scale is linear up to 1 kHz, which is 15 mels. Above, 27 mels are a factor of 6.4.
    step = np.log(6.4) / 27
    scale = np.linspace(0, 15 + np.log(_TOP_HERTZ / 1000) / step, mels + 2)
    corners = np.where(scale < 15, scale * 1000 / 15, 1000 * np.exp((scale - 15) * step))
    filters = []
    for low, peak, high in sliding_window_view(corners, 3):
        bins = slice(*np.searchsorted(hertz, [low, high]))
        filters.append((bins, np.interp(hertz[bins], [low, peak, high], [0, 2 / (high - low), 0]).astype(np.float32)))
    return filters
