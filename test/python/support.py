import json
import tarfile
from pathlib import Path

import frit
import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
DOUBLE = "g (float[n, 2] x) => (float[n, 2] y) { y = Add(x, x) }"
SORT = "g (float[n] x) => (float[n] y) { k = Shape(x) y, i = TopK(x, k) }"
# Its second output is the number of rows that ran together.
LOOKUP = """g (int64[n] x) => (float[n] y, int64[n] rows) <float[4] table = {0, 10, 20, 30}> {
    y = Gather(table, x) size = Shape(x) rows = Expand(size, size) }"""


class Exporter:
    """Offers nothing but DLPack."""

    def __init__(self, tensor):
        self._tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, **protocol):
        return self._tensor.__dlpack__(**protocol)


class LegacyExporter(Exporter):
    """The same from before DLPack 1.0. It notes the streams that it is given."""

    def __init__(self, tensor):
        super().__init__(tensor)
        self.streams = []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return super().__dlpack__(stream=stream)


def strict_json(text):
    """Python's reader takes NaN and Infinity, which others refuse."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def model(graph, header=""):
    opsets = '["": 25, "ai.onnx.ml": 3]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets} {header}> {graph}").SerializeToString()


def session(graph, **options):
    return frit.InferenceSession(model(graph), frit.SessionOptions(**options))


def zoo_case(name, folder):
    """Unpacks a case into `folder`, and gives its own folder there."""
    with tarfile.open(ROOT / "test/cases/cases.tar.xz") as archive:
        archive.extractall(folder, [each for each in archive if each.name.startswith(f"zoo/{name}/")], filter="data")
    return Path(folder, "zoo", name)
