"""What ONNX Runtime sets and tells for the whole process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import frit

from ._devices import OrtArenaCfg, OrtMemoryInfo
from .capi.build_and_package_info import __version__


@dataclass
class _Settings:
    seed: int | None = None
    threads: int = 0


settings = _Settings()


def set_seed(seed: int, /) -> None:
    """Seeds the random operators of each session that is made from now on."""
    settings.seed = seed


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """For the sessions whose `use_per_session_threads` is false."""
    settings.threads = intra_op_num_threads


def get_version_string() -> str:
    return str(__version__)


def get_build_info() -> str:
    return f"Frit {frit.__version__}, in place of ONNX Runtime {__version__}"


def print_debug_info() -> None:
    print(get_build_info(), f"Available providers: {frit.get_available_providers()}", sep="\n")


def has_collective_ops() -> bool:
    return False


def enable_telemetry_events() -> None:
    """Frit sends nothing anywhere."""


def set_default_logger_callback(callback: Callable[..., object] | None, severity: int = 2) -> None:
    """Frit keeps no log."""


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Each session plans arenas of its own."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """Each session plans arenas of its own."""
