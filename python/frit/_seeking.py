"""Whisper's rules for cutting a window's tokens into segments, and for where the next window starts."""

from itertools import pairwise
from typing import NamedTuple

FRAMES_PER_TIMESTAMP = 2  # The encoder's stride.


class Span(NamedTuple):
    """A segment, in frames from the start of its window."""

    start: int
    end: int
    tokens: list[int]  # With its timestamps.


def split(tokens: list[int], first_timestamp: int, frames: int) -> tuple[list[Span], int]:
    """The segments of a window of `frames`, and how many frames they settle, which is at least one.

    Whisper writes `<0.00> text <2.40><2.40> text <5.00>`: two timestamps in a row close one segment and open the next.
    If it ends on a lone timestamp, the rest of the window has no speech. Otherwise the window has cut off the last
    segment, which is dropped here and heard again in the next window.
    """

    def frame(token: int) -> int:
        return max(token - first_timestamp, 0) * FRAMES_PER_TIMESTAMP

    is_time = [token >= first_timestamp for token in tokens]
    cuts = [index for index in range(1, len(tokens)) if is_time[index - 1] and is_time[index]]
    if not cuts:
        return [Span(0, frame(max(tokens, default=0)) or frames, tokens)], frames
    is_complete = is_time[-2:] == [False, True]
    bounds = [0, *cuts, len(tokens)] if is_complete else [0, *cuts]
    spans = [Span(frame(tokens[begin]), frame(tokens[end - 1]), tokens[begin:end]) for begin, end in pairwise(bounds)]
    return spans, frames if is_complete else spans[-1].end or frames
