"""Makes `import onnxruntime` find the package in this folder, unless FRIT_ONNXRUNTIME is 0.

Clients require a distribution named onnxruntime, so installers bring the real one. Were both to own
site-packages/onnxruntime, each would overwrite and delete the other's files. Frit's therefore lies here, and
frit_onnxruntime.pth imports this module as Python starts, which is why it imports so little itself.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder

HOME = os.path.dirname(os.path.abspath(__file__))
SWITCH = "FRIT_ONNXRUNTIME"


def find_real() -> str | None:
    """The folder of the ONNX Runtime that Python would import without Frit."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("onnxruntime")
    # What an uninstall leaves behind has no origin.
    return os.path.dirname(spec.origin) if spec and spec.origin and not spec.origin.startswith(HOME + os.sep) else None


class Finder:
    announced = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "onnxruntime":
            return None
        from importlib.machinery import PathFinder

        # Not a warning, as programs may turn those into errors.
        if not self.announced and not os.environ.get(SWITCH) and sys.stderr and (real := find_real()):
            self.announced = True
            print(
                f"frit: onnxruntime is Frit here, not the one in {real}. "
                f"{SWITCH}=0 switches back, and {SWITCH}=1 hides this note.",
                file=sys.stderr,
            )
        return PathFinder.find_spec(name, [HOME])

    def find_distributions(self, context: DistributionFinder.Context) -> Iterable[Distribution]:
        """Answers clients that ask for onnxruntime's version, and would else install it or refuse to run.

        Installers list given folders instead. They must see only the real one, which they may upgrade and remove.
        """
        if context.name != "onnxruntime" or context.path is not sys.path:
            return []
        from importlib.metadata import distributions

        return distributions(name="onnxruntime", path=[HOME])


if os.environ.get(SWITCH) != "0":
    sys.meta_path.insert(0, Finder())
