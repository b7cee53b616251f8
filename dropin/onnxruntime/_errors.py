"""ONNX Runtime's exceptions. They derive from Frit's, so one handler serves both packages."""

import re

from frit import Fail, InvalidArgument, NoSuchFile, Unsupported

# ONNX Runtime raises it or Fail for a node that cannot run, depending on the kernel.
RuntimeException = Fail


class InvalidProtobuf(InvalidArgument):
    """The file or the bytes are no ONNX model. Programs take this as the sign of a broken download."""


class InvalidGraph(InvalidArgument):
    """The model breaks ONNX's rules."""


class UnsupportedGraph(InvalidGraph, Unsupported):
    """The model has an operator or a type that Frit lacks. ONNX Runtime may raise either base for that."""


# Frit never raises the rest.
class DeviceReset(Fail): ...


class EngineError(Fail): ...


class EPFail(Fail): ...


class ModelLoadCanceled(Fail): ...


class ModelLoaded(Fail): ...


class ModelRequiresCompilation(Fail): ...


class NoModel(Fail): ...


class NotFound(Fail): ...


_CODES: dict[type[Fail], str] = {
    InvalidArgument: "2 : INVALID_ARGUMENT",
    NoSuchFile: "3 : NO_SUCHFILE",
    InvalidProtobuf: "7 : INVALID_PROTOBUF",
    Unsupported: "9 : NOT_IMPLEMENTED",
    UnsupportedGraph: "9 : NOT_IMPLEMENTED",
    InvalidGraph: "10 : INVALID_GRAPH",
}
# Frit says what a file is, if it is no model.
_NO_MODEL = re.compile(r"(^|: )this is (a|not) ")


def with_code(error: Fail, kind: type[Fail] | None = None) -> Fail:
    """Opens the message as ONNX Runtime does, since programs look for the code's name in it."""
    kind = kind or type(error)
    return kind(f"[ONNXRuntimeError] : {_CODES.get(kind, '1 : FAIL')} : {error}")


def of_loading(error: Fail) -> Fail:
    if isinstance(error, InvalidArgument):
        return with_code(error, InvalidProtobuf if _NO_MODEL.search(str(error)) else InvalidGraph)
    return with_code(error, UnsupportedGraph if isinstance(error, Unsupported) else None)
