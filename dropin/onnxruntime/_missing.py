"""What Frit lacks. Libraries import these names at once and use them rarely, so only their use is an error."""

import enum
from typing import Any, NoReturn

from frit import Unsupported
from frit._enums import NamedInt


class _Missing(type):
    _message: str

    def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise Unsupported(cls._message)

    def __getattr__(cls, name: str) -> "_Missing":
        """A static method fails in the same way."""
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


def missing(name: str, advice: str) -> Any:
    """Stands for a class or a function, in annotations and as a base too, and raises when it is called."""
    return _Missing(name, (), {"_message": f"this onnxruntime is Frit, which has no {name}; {advice}"})


class OrtSparseFormat(NamedInt):
    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4


class OrtCompileApiFlags(enum.IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


_MERGE = "merge the adapter into the model, or feed its weights as inputs"

AdapterFormat = missing("AdapterFormat", _MERGE)
LoraAdapter = missing("LoraAdapter", _MERGE)
ModelCompiler = missing("ModelCompiler", "set the entry ep.context_enable, or SessionOptions.optimized_model_filepath")
OrtSyncStream = missing("OrtSyncStream", "give the provider option user_compute_stream")
SparseTensor = missing("SparseTensor", "pass a dense array")
