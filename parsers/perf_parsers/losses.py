"""A LOST record tells when a gap ended. It began after that CPU's last switch in the file."""

import numpy as np

from perf_parsers.batch import Lost, Rare
from perf_parsers.columns import Column, Table, column, run_lasts
from perf_parsers.limits import MAX_CPUS


class Switches(Table):
    row: Column = column("i8")  # in the block
    cpu: Column = column("i2")
    time: Column = column("i8")

    @classmethod
    def in_file_order(cls, parts: list["Switches"]) -> "Switches":
        switches = cls.concat(parts)
        return switches[np.argsort(switches.row, kind="stable")] if len(parts) > 1 else switches


class LossDater:
    def __init__(self) -> None:
        self._last_switch = np.zeros(MAX_CPUS + 1, np.int64)  # by CPU

    def date(self, rare: dict[int, Rare], switches: Switches) -> None:
        """Gives `since` to the losses among one block's records, which `rare` has by row."""
        for row, record in rare.items():
            if isinstance(record, Lost):
                stop = int(switches.row.searchsorted(row))
                self._note(switches[:stop])
                switches = switches[stop:]
                since = min(int(self._last_switch[record.cpu]), record.time)
                rare[row] = record._replace(since=since)
        self._note(switches)

    def _note(self, switches: Switches) -> None:
        lasts = run_lasts(switches.cpu)  # a CPU's records stand together
        self._last_switch[switches.cpu[lasts]] = switches.time[lasts]
