"""What frit.ray does with requests and batches, apart from Ray itself."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _convert
from ._convert import Array
from ._errors import Fail, InvalidArgument
from ._session import InferenceSession

Tensors = dict[str, Array]


def _rows(tensor: Any) -> int | None:
    return len(tensor) if isinstance(tensor, list) or np.ndim(tensor) > 0 else None


def _stack(name: str, column: Array) -> Array:
    """Ray hands over a column of lists as an array of arrays."""
    if column.dtype != object or not column.size or not isinstance(column.flat[0], np.ndarray):
        return column
    if len({row.shape for row in column}) > 1:
        raise InvalidArgument(f"the rows of column '{name}' differ in shape; pad each batch first")
    return np.stack(list(column))


def predict(session: InferenceSession, output_names: Sequence[str], batch: Mapping[str, Array]) -> Tensors:
    """The batch, with a column for each output."""
    feeds = {name: _stack(name, column) for name, column in batch.items() if name in session._input_types}
    for name in output_names:
        # An output with an input's name is that input.
        if name in batch and name not in feeds:
            raise InvalidArgument(
                f"output '{name}' would replace the column of that name; rename the column, or pass output_names"
            )
    results = dict(zip(output_names, session.run(output_names, feeds), strict=True))
    rows = len(next(iter(batch.values())))
    for name, result in results.items():
        if _rows(result) != rows:
            raise InvalidArgument(f"output '{name}' has no row for each of {rows}; leave it out of output_names")
    return {**batch, **results}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if is_plain else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def to_json(reply: Mapping[str, Any]) -> str:
    """JSON has no NaN or infinity. They become strings, as in protobuf's JSON, which float() and Number() read."""
    return json.dumps(_plain(dict(reply)), allow_nan=False)


class Server:
    """Answers requests. It joins them only if given `max_batch_size`.

    A dynamic first axis need not be a batch, and even a batch's rows may affect each other, as under dynamic
    quantisation. Only the model's owner can vouch for them.
    """

    def __init__(self, session: InferenceSession, max_batch_size: int | None = None) -> None:
        self._session = session
        self._output_names = [output.name for output in session.get_outputs()]
        ports = session.get_inputs() + session.get_outputs()
        has_dynamic_rows = all(port.shape and not isinstance(port.shape[0], int) for port in ports)
        self.joins = max_batch_size is not None and max_batch_size > 1 and has_dynamic_rows

    def tensors(self, feeds: Any) -> Tensors:
        if not isinstance(feeds, Mapping):
            raise InvalidArgument("a request maps the name of each input to a tensor")
        return {name: _convert.from_value(value) for name, value in self._session._to_values(feeds).items()}

    def answer(self, requests: list[Tensors]) -> list[Tensors | Fail]:
        """The results or the error for each request."""
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for index, feeds in enumerate(requests):
            groups[self._group_of(feeds) or index].append(index)
        answers: dict[int, Tensors | Fail] = {}
        for group in groups.values():
            answers.update(zip(group, self._run_together([requests[index] for index in group]), strict=True))
        return [answers[index] for index in range(len(requests))]

    def _group_of(self, feeds: Tensors) -> object:
        """Equal for requests that differ only along their first axis, and None for one that must run alone."""
        rows = {_rows(tensor) if isinstance(tensor, np.ndarray) else None for tensor in feeds.values()}
        if not self.joins or len(rows) != 1 or None in rows:
            return None
        return frozenset((name, tensor.dtype, tensor.shape[1:]) for name, tensor in feeds.items())

    def _run_alone(self, feeds: Tensors) -> Tensors | Fail:
        try:
            return dict(zip(self._output_names, self._session.run(None, feeds), strict=True))
        except Fail as error:
            return error

    def _run_together(self, requests: list[Tensors]) -> Sequence[Tensors | Fail]:
        if len(requests) > 1:
            ends = np.cumsum([len(next(iter(feeds.values()))) for feeds in requests])
            results = self._run_alone({name: np.concatenate([each[name] for each in requests]) for name in requests[0]})
            if not isinstance(results, Fail) and all(_rows(result) == ends[-1] for result in results.values()):
                spans = zip([0, *ends], ends, strict=False)
                return [{name: result[start:end] for name, result in results.items()} for start, end in spans]
        # One bad request must not fail the others.
        return [self._run_alone(feeds) for feeds in requests]
