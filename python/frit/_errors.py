"""The exceptions, named after ONNX Runtime's where it has them, and warnings."""

import inspect
import warnings


class Fail(RuntimeError):
    """The base of Frit's errors."""


class InvalidArgument(Fail, ValueError):
    """The model, an input or an option is wrong."""


class PromptTooLong(InvalidArgument):
    """A prompt leaves no room for a reply in the model's context."""


class Unsupported(Fail, NotImplementedError):
    """The request is valid, but Frit cannot serve it."""


class NoSuchFile(Fail, FileNotFoundError):
    """A file is missing."""


class OutOfMemory(Fail, MemoryError):
    """An allocation failed."""


def type_for(code: int) -> type[Fail]:
    """The exception for a frit_code."""
    return {1: InvalidArgument, 2: Unsupported, 3: NoSuchFile, 4: OutOfMemory}.get(code, Fail)


def warn(message: str) -> None:
    """Warns at the nearest line outside this package, so that Python shows the warning once for that line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
