"""Where ONNX Runtime defines its Python classes."""

from .._devices import OrtDevice, OrtDeviceVendorId, get_ort_device_type
from .._io_binding import IOBinding
from .._missing import AdapterFormat, ModelCompiler, SparseTensor
from .._session import InferenceSession
from .._values import OrtValue, copy_tensors
from . import _pybind_state as C

Session = InferenceSession
