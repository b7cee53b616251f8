"""ONNX Runtime's ways to say where memory is."""

from dataclasses import dataclass

from frit import InvalidArgument, Unsupported
from frit._enums import NamedInt


class OrtAllocatorType(NamedInt):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(NamedInt):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfoDeviceType(NamedInt):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceMemoryType(NamedInt):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtDeviceVendorId(NamedInt):
    """PCI's numbers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


def get_ort_device_type(device_type: str) -> int:
    if device_type not in ("cpu", "cuda", "gpu"):
        raise Unsupported(f"Frit has no device '{device_type}'; it knows cpu and cuda")
    return OrtDevice.cpu() if device_type == "cpu" else OrtDevice.cuda()


class OrtDevice:
    """Both ONNX Runtime's wrapper and the class in it."""

    def __init__(self, *fields: "int | OrtDevice") -> None:
        """Takes another device; or a type, a memory type, optionally a vendor, and an index."""
        self._fields: tuple[int, ...]
        match fields:
            case [OrtDevice() as other]:
                self._fields = other._fields
            case [int(kind), int(memory), int(index)]:
                self._fields = kind, memory, OrtDeviceVendorId.NONE, index
            case [int(kind), int(memory), int(vendor), int(index)]:
                self._fields = kind, memory, vendor, index
            case _:
                raise TypeError("OrtDevice takes a type, a memory type, optionally a vendor, and an index")

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        if vendor_id < 0:
            vendor_id = OrtDeviceVendorId.NVIDIA if ort_device_name == "cuda" else OrtDeviceVendorId.NONE
        return OrtDevice(get_ort_device_type(ort_device_name), OrtDevice.default_memory(), vendor_id, int(device_id))

    @staticmethod
    def cpu() -> int:
        return OrtMemoryInfoDeviceType.CPU.value

    @staticmethod
    def cuda() -> int:
        return OrtMemoryInfoDeviceType.GPU.value

    gpu = cuda

    @staticmethod
    def default_memory() -> int:
        return OrtDeviceMemoryType.DEFAULT.value

    def device_type(self) -> int:
        return int(self._fields[0])

    def mem_type(self) -> int:
        return int(self._fields[1])

    def vendor_id(self) -> int:
        return int(self._fields[2])

    def device_id(self) -> int:
        return int(self._fields[3])

    device_mem_type = mem_type
    device_vendor_id = vendor_id

    def _get_c_device(self) -> "OrtDevice":
        return self


def place_of(device: str | OrtDevice, index: int = 0) -> tuple[str, int]:
    """The device's type and index, as `frit` takes them."""
    if isinstance(device, str):
        return device, index
    if device.device_type() == OrtDevice.cpu() or device.mem_type() == OrtDeviceMemoryType.HOST_ACCESSIBLE:
        return "cpu", 0
    if device.device_type() != OrtDevice.cuda():
        raise Unsupported(f"Frit has no device of type {device.device_type()}; it knows the CPU and CUDA")
    return "cuda", device.device_id()


class OrtMemoryInfo:
    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType, /) -> None:
        if name not in ("Cpu", "Cuda", "CudaPinned"):
            raise InvalidArgument(f"the memory is '{name}'; expected Cpu, Cuda or CudaPinned")
        self.name, self.allocator_type, self.device_id, self.mem_type = name, allocator_type, device_id, mem_type
        self.device_mem_type = OrtDeviceMemoryType["HOST_ACCESSIBLE" if name == "CudaPinned" else "DEFAULT"]
        self.device_vendor_id = OrtDeviceVendorId["NONE" if name == "Cpu" else "NVIDIA"].value
        self._device = OrtDevice.make("cuda" if name == "Cuda" else "cpu", device_id)

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> "OrtMemoryInfo":
        info = OrtMemoryInfo("Cpu", allocator_type, device_id, OrtMemType.DEFAULT)
        info.name, info.device_mem_type, info.device_vendor_id = name, device_mem_type, vendor_id
        info._device = OrtDevice(device_type, device_mem_type, vendor_id, int(device_id))
        return info


@dataclass(init=False)
class OrtArenaCfg:
    """Accepted and needless, as Frit plans its arenas."""

    max_mem: int = 0
    arena_extend_strategy: int = -1
    initial_chunk_size_bytes: int = -1
    max_dead_bytes_per_chunk: int = -1
    initial_growth_chunk_size_bytes: int = -1
    max_power_of_two_extend_bytes: int = -1

    def __init__(self, first: int | dict[str, int], /, *rest: int) -> None:
        """Takes a dictionary, or the first four fields."""
        names = self.__dataclass_fields__
        vars(self).update(first if isinstance(first, dict) else zip(names, (first, *rest), strict=False))
