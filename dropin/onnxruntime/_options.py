"""Options that take whatever ONNX Runtime's do, in silence: the program's user could not act on a warning."""

import copy

import frit
from frit._providers import CUDA

from ._missing import LoraAdapter, missing
from ._process import settings
from ._providers import OrtExecutionProviderDevicePolicy

_WANTS_GPU = (OrtExecutionProviderDevicePolicy.PREFER_GPU, OrtExecutionProviderDevicePolicy.MAX_PERFORMANCE)


class SessionOptions(frit.SessionOptions):
    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        if policy in _WANTS_GPU and CUDA in frit.get_available_providers():
            self.add_provider(CUDA, {})

    set_provider_selection_policy_delegate = missing("set_provider_selection_policy_delegate", "call add_provider")
    set_load_cancellation_flag = missing("set_load_cancellation_flag", "let the session finish loading")


class RunOptions(frit.RunOptions):
    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    add_active_adapter = LoraAdapter


def settled(given: frit.SessionOptions | None) -> frit.SessionOptions:
    """A copy, with what is set for the whole process."""
    options = copy.deepcopy(given) if given else SessionOptions()
    threads = options.intra_op_num_threads if options.use_per_session_threads else settings.threads
    options.intra_op_num_threads = max(threads, 0)
    if options.seed is None:
        options.seed = settings.seed
    return options
