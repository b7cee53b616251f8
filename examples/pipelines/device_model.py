"""A model whose results stay on its device, where the next model reads them."""

from pathlib import Path

import frit
import numpy.typing as npt


class DeviceModel:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.session = frit.InferenceSession(folder / "model.onnx", frit.SessionOptions(precision=precision), [device])
        self.device = device

    def __call__(self, **inputs: frit.OrtValue | npt.NDArray) -> dict[str, frit.OrtValue]:
        binding = self.session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, frit.OrtValue):
                binding.bind_ortvalue_input(name, value)
            else:
                binding.bind_cpu_input(name, value)
        names = [output.name for output in self.session.get_outputs()]
        for name in names:
            binding.bind_output(name, self.device)
        self.session.run_with_iobinding(binding)
        return dict(zip(names, binding.get_outputs(), strict=True))
