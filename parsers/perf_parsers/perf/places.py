"""Finds the fields of many samples that have been read back, for numpy to gather."""

from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Rows
from perf_parsers.perf.abi import PERF_RECORD_SAMPLE
from perf_parsers.perf.layout import Record


class Places(Rows):
    """A row for each record, with the attributes of `Record`."""

    def __init__(self, record: Record, starts: memoryview) -> None:
        super().__init__()
        self.type = zeros("q")
        self.misc = zeros("q")
        self.end = zeros("q")
        self.event = zeros("q")  # -1 if it is no sample, and then the rest is 0
        self.ip = zeros("q")
        self.payload_at = zeros("q")
        self.payload_size = zeros("q")
        self.branches_at = zeros("q")
        self.branch_count = zeros("q")
        self.registers_at = zeros("q")
        self.stack_at = zeros("q")
        self.stack_size = zeros("q")
        self.weight = zeros("q")
        self.data_source = zeros("q")
        self.cgroup = zeros("q")
        self.resize(len(starts))
        self._fill(record, starts)

    def _fill(self, record: Record, starts: memoryview) -> None:
        with cython.nogil:
            for row in range(len(starts)):
                is_sample = record.read(starts[row]) and record.type == PERF_RECORD_SAMPLE
                self.type[row], self.misc[row], self.end[row] = record.type, record.misc, record.end
                self.event[row] = -1
                if not is_sample:
                    continue
                self.event[row], self.ip[row] = record.event, record.ip
                self.payload_at[row], self.payload_size[row] = (
                    record.payload_at,
                    record.payload_size,
                )
                self.branches_at[row], self.branch_count[row] = (
                    record.branches_at,
                    record.branch_count,
                )
                self.registers_at[row] = record.registers_at
                self.stack_at[row], self.stack_size[row] = record.stack_at, record.stack_size
                self.weight[row], self.data_source[row] = record.weight, record.data_source
                self.cgroup[row] = record.cgroup


def hash_spans(
    record: Record, starts: memoryview, sizes: memoryview, is_text: bool, hashes: memoryview
) -> None:
    with cython.nogil:
        for row in range(len(starts)):
            hashes[row] = record.hash_bytes(starts[row], sizes[row], is_text)
