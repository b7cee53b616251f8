"""Writes ../cases.tar.xz: ONNX backend-test folders for ONNX Runtime's own operators. Needs onnxruntime."""

import io
import json
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import attention
import experts
import hybrids
import layers
import numpy as np
import ordered
import positions
import quantized
import recurrent
import searches
import tensors
from case import Case, reseed
from onnx import numpy_helper

FAMILIES: list[Callable[[], Iterator[Case]]] = [
    *attention.FAMILIES,
    *experts.FAMILIES,
    *hybrids.FAMILIES,
    *layers.FAMILIES,
    *ordered.FAMILIES,
    *positions.FAMILIES,
    *quantized.FAMILIES,
    *recurrent.FAMILIES,
    *searches.FAMILIES,
    *tensors.FAMILIES,
]


def files(case: Case) -> Iterator[tuple[str, bytes]]:
    results = case.results()
    tolerance = 1e-2 if results[0].dtype == np.float16 else 2e-5
    for form in ("fixed", "symbolic"):
        folder = f"contrib/{case.op}_{case.name}_{form}"
        yield f"{folder}/model.onnx", case.model(form == "symbolic").SerializeToString()
        yield f"{folder}/data.json", json.dumps({"rtol": tolerance, "atol": tolerance}).encode()
        for kind, arrays in (("input", list(case.feeds().values())), ("output", results)):
            for i, array in enumerate(arrays):
                yield f"{folder}/test_data_set_0/{kind}_{i}.pb", numpy_helper.from_array(array).SerializeToString()


def main() -> None:
    compressed = io.BytesIO()
    with tarfile.open(fileobj=compressed, mode="w:xz") as archive:
        for family in FAMILIES:
            reseed(zlib.crc32(family.__name__.encode()))
            for case in family():
                for name, contents in files(case):
                    entry = tarfile.TarInfo(name)
                    entry.size = len(contents)
                    archive.addfile(entry, io.BytesIO(contents))
    (Path(__file__).parents[1] / "cases.tar.xz").write_bytes(compressed.getvalue())


if __name__ == "__main__":
    main()
