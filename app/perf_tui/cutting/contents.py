"""Chooses the tasks, maps, records and stacks of a cut.

Every thread's switches stay, as they tell who had each CPU. Only the kept threads' code does.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from perf_parsers.columns import Column, bounds_of, distinct, split_by
from perf_parsers.interning import group_rows
from perf_parsers.model.details import Label, Samples
from perf_parsers.model.events import NO_STACK, Blindness, CgroupPath, Flag, Ksymbol, Mmap, Mode
from perf_parsers.model.excerpt import Chain, Excerpt, Rows, Task
from perf_tui.analysis.profile.stacks import located
from perf_tui.analysis.selection import kernel_threads
from perf_tui.cutting.disguise import HOST, Disguise
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE
from perf_tui.index.task_tables import KERNEL_SPACE, NO_SPACE
from perf_tui.symbols.address_maps import LEFT_OUT, address_maps
from perf_tui.symbols.catalogue import Frames
from perf_tui.symbols.symbolizer import Symbolizer

_ROWS_AT_ONCE = 4096  # their records are read back, and each can have 64 KiB
_JUNK = 0xBAD
_NAMESAKES = 2  # a verdict gives a thread's id where its name is not its alone


class Contents:
    def __init__(
        self,
        snapshot: Snapshot,
        symbolizer: Symbolizer,
        kept: Column,
        window: tuple[int, int],
        hides_junk: bool,
    ) -> None:
        """`kept` is a mask by thread. Junk is what frame pointers led to, and is in no map."""
        self._hides_junk = hides_junk
        self._snapshot, self._symbolizer, self._kept = snapshot, symbolizer, kept
        self.start, self.end = window
        self._active = np.zeros_like(kept)
        self._addresses: dict[int, set[int]] = {}  # of the kept stacks, by view
        self._fork_times: set[int] = set()
        for records in self._records():
            forks = [
                n
                for n in distinct(records.event).tolist()
                if snapshot.details.record_name(n) == "fork"
            ]
            self._fork_times.update(records.time[np.isin(records.event, forks)].tolist())
            self._active[records.tid], self._active[records.subject] = True, True
            frames = self._frames(records)[0]
            views = address_maps(snapshot).untimed(frames.view)
            views = np.where(frames.mode == Mode.KERNEL, KERNEL_SPACE, views)
            firsts = group_rows(views, frames.address)[1]
            for view, at in zip(
                views[firsts].tolist(), frames.address[firsts].tolist(), strict=True
            ):
                self._addresses.setdefault(view, set()).add(at)

    def excerpt(self, disguise: Disguise | None) -> Excerpt:
        snapshot, info = self._snapshot, self._snapshot.recording
        maps = sorted(dict.fromkeys([*self._kernel_maps(), *self._program_maps()]), key=_time_of)
        build_ids = {
            (disguise.mapping(each).path if disguise else each.path): info.build_ids[each.path]
            for each in maps
            if each.path in info.build_ids
            and (not disguise or each.pid < 0 or "/" not in each.path)
        }
        build_ids |= {p: own for p, own in info.build_ids.items() if p.startswith("[kernel")}
        paths, cgroups = (
            snapshot.tasks.cgroup_paths,
            {snapshot.threads[n].cgroup for n in self._present},
        )
        notes: list[Mmap | Ksymbol | CgroupPath] = [
            *(disguise.mapping(each) if disguise else each for each in maps),
            *(
                CgroupPath(0, n, disguise.cgroup(paths[n]) if disguise else paths[n])
                for n in sorted(cgroups & set(paths))
            ),
            *(each for each in snapshot.tasks.ksymbols if not disguise and self._is_used(each)),
        ]
        notes = [each._replace(time=each.time * (each.time >= self.start)) for each in notes]
        has_undated_loss = info.diagnostics.has_undated_loss and self.end >= snapshot.end
        return Excerpt(
            start=self.start,
            end=self.end,
            tasks=self._tasks(),
            notes=sorted((each for each in notes if each.time <= self.end), key=_time_of),
            rows=map(self._rows, self._records()),
            pauses=[
                gap.until
                for gap in snapshot.gaps
                if gap.kind is Blindness.PAUSE and self.start < gap.until <= self.end
            ],
            undated_losses=info.diagnostics.lost_events * has_undated_loss,
            hostname=HOST if disguise else info.hostname,
            build_ids=build_ids,
            disguise=disguise.text if disguise else None,
        )

    def _records(self) -> Iterator[Samples]:
        """Other threads' system calls are many, and their arguments are their own."""
        events = self._snapshot.recording.events
        calls = [n for n, each in enumerate(events) if "syscalls:" in each.tracepoint]
        for segment in self._snapshot.segments_during(self.start, self.end):
            every = segment.samples
            own = every[slice(*every.time.searchsorted([self.start, self.end + 1]))]
            wanted = self._kept[own.tid] | ~np.isin(own.event, calls)
            rows = np.flatnonzero(wanted & (own.address >= 0))
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                yield own[rows[first : first + _ROWS_AT_ONCE]]

    def _frames(self, records: Samples) -> tuple[Frames, Column, Column]:
        """Those of the distinct stacks, joined; their depths; and each record's stack.

        Of another thread, a wake-up of a kept one has its kernel frames, which show its source.
        """
        snapshot, is_kept = self._snapshot, self._kept[records.tid]
        is_code = np.array([not each.is_tracepoint for each in snapshot.recording.events])
        is_profiled = is_code[records.event.clip(0)] & (records.flags & Flag.OFF_CPU == 0)
        is_cause = self._kept[records.subject] & (records.subject != records.tid)
        stacks = np.where(is_kept, records.stack, snapshot.stacks.split(records.stack)[0])
        stacks = np.where(is_kept | is_cause | is_profiled, stacks, NO_STACK)
        views = located(snapshot, records.tid, records.time).view
        alike = self._symbolizer.identify(snapshot, views, stacks)
        places, firsts = group_rows(alike, views, is_kept, is_cause)
        frames, depths = self._symbolizer.addresses(snapshot, views[firsts], stacks[firsts])

        owners = np.repeat(np.arange(len(firsts)), depths)
        is_own, is_leaf = is_kept[firsts][owners], np.diff(owners, prepend=-1) > 0
        is_kernels = frames.mode == Mode.KERNEL
        wanted = is_own | np.where(is_cause[firsts][owners], is_kernels, is_leaf)
        is_hidden = ~is_own & ~is_kernels
        if self._hides_junk:  # it is a word of the program's memory
            frames.address[self._is_unmapped(frames)] = _JUNK
        frames = replace(
            frames,
            view=np.where(is_hidden, NO_SPACE, frames.view),
            address=np.where(is_hidden, np.uint64(LEFT_OUT.start), frames.address),
        )
        return frames[wanted], np.bincount(owners[wanted], minlength=len(firsts)), places

    def _is_unmapped(self, frames: Frames) -> Column:
        maps, found = address_maps(self._snapshot), np.zeros(len(frames), bool)
        user = np.flatnonzero(frames.mode == Mode.USER)
        for view, rows in split_by(maps.untimed(frames.view[user]), user):
            found[rows] = maps.layout(view).find(frames.address[rows]) < 0
        return found

    def _rows(self, records: Samples) -> Rows:
        frames, depths, places = self._frames(records)
        pairs = list(zip(frames.address.tolist(), frames.mode.tolist(), strict=True))
        bounds = bounds_of(depths).tolist()
        chains: list[Chain] = [tuple(pairs[a:b]) for a, b in zip(bounds, bounds[1:], strict=False)]
        tids, pids = (
            np.append(c, [-1, -1])[records.tid] for c in (self._snapshot.tids, self._snapshot.pids)
        )
        return Rows(
            replace(records, tid=tids), pids, Label(chains, places), self._kept[records.tid]
        )

    @cached_property
    def _present(self) -> list[int]:
        """The threads that did something, the kept ones, and those that descent is told by."""
        snapshot, parents = self._snapshot, self._snapshot.tasks.parents
        present = (self._active | self._kept)[:-2] & (snapshot.tasks.ended >= self.start)
        leaders = set(snapshot.pids[present].tolist())
        for pid in distinct(snapshot.pids[self._kept[:-2]]).tolist():
            while (pid := parents.get(pid, 0)) > 0 and pid not in leaders:
                leaders.add(pid)
        present |= np.isin(snapshot.tids, list(leaders)) & (snapshot.tasks.ended >= self.start)
        return [thread for thread in np.flatnonzero(present).tolist() if thread != IDLE]

    def _tasks(self) -> list[Task]:
        snapshot, found = self._snapshot, {}
        threads = np.array(self._present, np.int64)
        contexts = snapshot.contexts_at(threads, np.full(len(threads), self.start - 1))
        for thread, number in zip(self._present, contexts.tolist(), strict=True):
            known, context = snapshot.threads[thread], snapshot.tasks.contexts[number]
            if known.pid and context.comm is not None and context.time not in self._fork_times:
                parent = snapshot.tasks.parents.get(known.pid, 0)
                found[known.tid] = Task(known.pid, known.tid, parent, context.comm)
        taken = set(snapshot.tids[threads].tolist())
        uses = Counter(snapshot.threads[thread].name for thread in self._present)
        names = {snapshot.threads[thread].name for thread in self._present if self._kept[thread]}
        for each in snapshot.threads:
            if (
                each.name in names
                and uses[each.name] < _NAMESAKES
                and each.pid
                and each.tid not in taken
            ):
                found[each.tid] = Task(each.pid, each.tid, 0, each.name)
                uses[each.name] += 1
        return list(found.values())

    def _is_used(self, code: Mmap | Ksymbol) -> bool:
        return any(code.start <= at < code.end for at in self._addresses.get(KERNEL_SPACE, ()))

    def _kernel_maps(self) -> Iterator[Mmap]:
        for space, mapping in self._snapshot.tasks.maps:
            if space == KERNEL_SPACE and (
                mapping.path.startswith("[kernel") or self._is_used(mapping)
            ):
                yield mapping

    def _program_maps(self) -> Iterator[Mmap]:
        """What a process inherited is its own here, as its parent may be left out."""
        snapshot, maps = self._snapshot, address_maps(self._snapshot)
        threads = np.array(self._present, np.int64)
        is_kept = self._kept[threads]
        views = maps.untimed(located(snapshot, threads, np.full(len(threads), self.end)).view)
        for view in sorted({*self._addresses, *views[is_kept].tolist()} - {KERNEL_SPACE}):
            if view >= 0:
                yield from maps.pieces(view, self._addresses.get(view, ()))
        if any(space != KERNEL_SPACE for space, _ in snapshot.tasks.maps):
            for thread in threads[~is_kept & ~kernel_threads(snapshot)[threads]].tolist():
                if (known := snapshot.threads[thread]).pid:
                    born = min(snapshot.tasks.spaces[known.space].born, self.end)
                    yield LEFT_OUT._replace(pid=known.pid, time=born)


def _time_of(note: Mmap | Ksymbol | CgroupPath) -> int:
    return note.time
