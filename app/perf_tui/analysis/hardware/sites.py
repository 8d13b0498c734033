"""What branch stacks and memory samples have in common: raw fields, and code to name."""

from collections.abc import Iterator

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.interning import group_rows
from perf_parsers.model.details import Samples
from perf_parsers.model.events import Mode
from perf_tui.analysis.profile.stacks import Weights, located
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.task_tables import KERNEL_SPACE
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.catalogue import Frames
from perf_tui.symbols.symbolizer import Symbolizer

_RECORDS_AT_ONCE = 8192


def selected_samples(
    snapshot: Snapshot, selection: Selection, events: list[int]
) -> Iterator[tuple[Samples, Weights]]:
    """Those of these events, some at a time, with the names and maps that their threads had."""
    for segment in snapshot.segments_during(*selection.limits(snapshot)):
        every: Samples = segment.samples
        wanted = np.isin(every.event, events) & selection.thread_mask(snapshot)[every.tid]
        rows = selection.sample_rows(snapshot, segment, wanted)
        # A group read is several samples, but one record.
        rows = rows[np.unique(every.address[rows], return_index=True)[1]]
        for first in range(0, len(rows), _RECORDS_AT_ONCE):
            samples = every[rows[first : first + _RECORDS_AT_ONCE]]
            yield samples, located(snapshot, samples.tid, samples.time)


def functions_at(
    snapshot: Snapshot, symbolizer: Symbolizer, views: Column, addresses: Column
) -> Column:
    """For addresses that come with no word on whether they are the kernel's."""
    groups, firsts = group_rows(views, addresses)
    addresses = addresses[firsts]
    in_kernel_map = address_maps(snapshot).layout(KERNEL_SPACE).find(addresses) >= 0
    is_wide = any(mapping.start >> 32 for _, mapping in snapshot.tasks.maps)
    is_kernel = (addresses >> np.uint64(63) > 0) | (
        in_kernel_map & (not is_wide) & (addresses >> np.uint64(31) > 0)
    )
    modes = np.where(is_kernel, Mode.KERNEL, Mode.USER)
    frames = Frames.build(view=views[firsts], address=addresses, mode=modes)
    return symbolizer.sites(snapshot, frames).function[groups]
