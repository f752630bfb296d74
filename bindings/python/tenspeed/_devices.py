"""Descriptions of devices and their memory. Values live in the CPU's or in a CUDA device's."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tenspeed import _native
from tenspeed._errors import EPFail


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(IntEnum):
    """PCI's numbers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


def gpu_number(device_type: str, device_id: int) -> int | None:
    """None for the CPU."""
    if device_type == "cpu" or device_type.lower() in ("cpu", "cudapinned"):
        return None
    if device_type.lower() not in ("cuda", "gpu"):
        raise RuntimeError(f"the device must be 'cpu' or 'cuda', got {device_type!r}")
    try:
        if (count := _native.gpu.device_count()) == 0:
            _native.gpu.synchronize(0)  # which says why there is none
    except EPFail as error:
        raise RuntimeError(f"the device {device_type!r} cannot be used: {error}") from error
    if not 0 <= device_id < count:
        raise RuntimeError(f"expected a GPU from 0 to {count - 1}, got {device_id}")
    return int(device_id)


@dataclass(frozen=True)
class OrtDevice:
    _id: int
    _is_gpu: bool = False

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(device_id, gpu_number(ort_device_name, device_id) is not None)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.GPU if self._is_gpu else OrtMemoryInfoDeviceType.CPU

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NVIDIA if self._is_gpu else OrtDeviceVendorId.NONE

    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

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
        gpu_number(OrtMemoryInfoDeviceType(device_type).name, device_id)
        return OrtMemoryInfo(name, allocator_type, device_id, OrtMemType.DEFAULT, device_mem_type, vendor_id)


CPU_MEMORY = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtArenaCfg:
    """Has no effect: each session plans its own memory. Takes a dict, or the first four fields in order."""

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: Any) -> None:
        order = ("max_mem", "arena_extend_strategy", "initial_chunk_size_bytes", "max_dead_bytes_per_chunk")
        vars(self).update(settings[0] if len(settings) == 1 else zip(order, settings, strict=True))


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None, /) -> None:
    """Has no effect: each session plans its own memory."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: dict[str, str], arena_config: OrtArenaCfg | None, /
) -> None:
    """Has no effect: each session plans its own memory."""


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider together with a device that it can use."""

    ep_name: str = "CPUExecutionProvider"
    ep_vendor: str = "Tenspeed"
    ep_metadata: dict[str, str] = field(default_factory=lambda: {"version": _native.version()})
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType, /) -> OrtMemoryInfo:
        return CPU_MEMORY


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]
