"""The libraries that only some features need, and that `import frit` leaves alone."""

import importlib
from typing import Any


def require(module: str, purpose: str, extra: str) -> Any:
    """Imports a module, or names the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module}, which `pip install 'frit[{extra}]'` adds") from error
