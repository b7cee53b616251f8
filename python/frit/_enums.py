"""The base of ONNX Runtime's enumerations."""

import enum


class NamedInt(enum.IntEnum):
    """Prints as its name, as ONNX Runtime's enumerations do."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"
