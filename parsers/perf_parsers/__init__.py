"""Parsers for perf.data and the files that name its addresses.

The names in `__all__` are public and stay compatible. The modules in this package are private.
"""

from perf_parsers.errors import FormatError
from perf_parsers.perf_file import PerfFile, SampleBatch, SwitchBatch

__all__ = ["FormatError", "PerfFile", "SampleBatch", "SwitchBatch"]
