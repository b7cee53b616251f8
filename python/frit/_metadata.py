"""What a session tells of its model."""

from dataclasses import dataclass, field
from typing import NamedTuple

from . import _convert, _core, _dtypes


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An extent is a number, a name, or None if nothing is known of it."""

    name: str
    type: str
    shape: list[int | str | None] = field(hash=False)


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Port(NamedTuple):
    """What the accessors of a frit_port give."""

    name: str
    kind: int
    dtype: int
    key_dtype: int
    shape: list[int | str | None]
    is_optional: bool
    has_default: bool
    contents: "_core._Port | None"


def _element_name(dtype: int) -> str:
    return _dtypes.BY_CODE[dtype].name if dtype else "?"


def _type_name(port: Port) -> str:
    """As ONNX spells it. Where the file does not declare a container's contents, they are tensors."""
    if port.is_optional:
        return f"optional({_type_name(Port(*port.contents) if port.contents else port._replace(is_optional=False))})"
    inner = _type_name(Port(*port.contents)) if port.contents else f"tensor({_element_name(port.dtype)})"
    if port.kind == _convert.MAP:
        return f"map({_element_name(port.key_dtype)},{inner})"
    return f"seq({inner})" if port.kind == _convert.SEQUENCE else inner


def describe_port(port: Port) -> NodeArg:
    return NodeArg(port.name, _type_name(port), list(port.shape) if port.kind == _convert.TENSOR else [])


def describe_model(session: _core.Session) -> ModelMetadata:
    producer, _, graph, domain, description, graph_description = map(session.field, range(6))
    return ModelMetadata(
        producer, graph, domain, description, graph_description, session.model_version(), session.properties()
    )
