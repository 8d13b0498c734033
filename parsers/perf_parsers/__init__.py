"""Parsers for perf.data and the files that name its addresses.

The names in `__all__` are public. The modules in this package are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from perf_parsers.errors import FormatError

if TYPE_CHECKING:
    from perf_tui.loading.perf_file import PerfFile, SampleBatch, SwitchBatch

__all__ = ["FormatError", "PerfFile", "SampleBatch", "SwitchBatch"]


def __getattr__(name: str) -> Any:
    """`PerfFile` is built on the loader, which lies above this package and needs numpy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("perf_tui.loading.perf_file"), name)
