"""What branch stacks and memory samples have in common: raw fields, and code to name."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perf_parsers.batch import Samples
from perf_parsers.columns import Column
from perf_parsers.interning import group_rows
from perf_parsers.layout import SampleFields, sample_groups
from perf_parsers.stacks import Mode
from perf_tui.analysis.profile import located
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.tasks import KERNEL_SPACE
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.catalogue import Frames
from perf_tui.symbols.symbolizer import Symbolizer

_RECORDS_AT_ONCE = 8192


class RawSamples(NamedTuple):
    fields: SampleFields
    threads: Column
    contexts: Column
    views: Column


def raw_samples(snapshot: Snapshot, selection: Selection, field: int) -> Iterator[RawSamples]:
    """The selected samples that have this field, some at a time."""
    recording = snapshot.recording
    events = [number for number, event in enumerate(recording.events) if event.attr.has(field)]
    for segment in snapshot.segments_during(*selection.limits(snapshot)):
        every: Samples = segment.samples
        wanted = np.isin(every.event, events) & selection.thread_mask(snapshot)[every.tid]
        rows = selection.sample_rows(snapshot, segment, wanted)
        # A group read is several samples, but one record.
        rows = rows[np.unique(every.address[rows], return_index=True)[1]]
        for first in range(0, len(rows), _RECORDS_AT_ONCE):
            assert snapshot.raw
            samples = every[rows[first : first + _RECORDS_AT_ONCE]]
            places = located(snapshot, samples.tid, samples.time)
            block = snapshot.raw.read(samples.address, recording.order)
            for _, fields in sample_groups(block, recording.events):
                own = fields.rows
                yield RawSamples(fields, samples.tid[own], places.context[own], places.view[own])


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
