"""Arrow's compute functions, imported when the first of them is used.

The import is a tenth of the time in which a process with a saved index gives its first context.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module("pyarrow.compute"), name)
