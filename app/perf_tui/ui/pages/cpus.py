"""A lane for each CPU: who ran, and under it the depth of its queue."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_tui.analysis import hints
from perf_tui.analysis.sched.cpus import CpuCells, CpuTrack
from perf_tui.families import irq
from perf_tui.index.states import IDLE
from perf_tui.present.text import fit, plural
from perf_tui.present.threads import thread_name
from perf_tui.present.units import duration
from perf_tui.ui.keys import Key
from perf_tui.ui.lanes import axis_line, label_width, ruler
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.looks import LEVELS, THREAD_COLOURS
from perf_tui.ui.page import Browser, Page

_NO_CPUS = "The switches have no CPU numbers. Record them with: perf record -a --switch-events"
_LEAST_NAME_COLUMNS = 3
_UNUSED = "!"


class CpusPage(Page):
    title = "CPUs"
    has_time_axis = True

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._tracks: list[CpuTrack] = []

    @property
    def _track(self) -> CpuTrack | None:
        return self._tracks[self.scroller.row] if self.scroller.row < len(self._tracks) else None

    @property
    def _has_irqs(self) -> bool:
        return bool(self.session.snapshot.series_numbers(*irq.HARD, irq.SOFTIRQ))

    @property
    def thread(self) -> int | None:
        holder = self._track.holder_at(self.session.viewport.cursor) if self._track else IDLE
        return holder if IDLE < holder < len(self.session.snapshot.threads) else None

    def draw(self, width: int, height: int) -> list[Line]:
        session, view = self.session, self.session.viewport
        snapshot, cpus, span = session.snapshot, session.selection.cpus, view.span
        if not snapshot.can.states or not len(snapshot.cpus):
            return paragraphs(
                [_NO_CPUS]
                if snapshot.can.states
                else hints.schedule_hints(snapshot, session.selection),
                width,
            )
        if view.is_following:
            found = session.later(
                "cpus",
                "newest",
                lambda trace: trace.cpu_tracks(snapshot.end - 2 * span, snapshot.end),
                False,
            )
        else:
            reach = (view.start, view.end) if view.is_live else (0, MAX_TIME)
            found = session.later("cpus", reach, lambda trace: trace.cpu_tracks(*reach), False)
        if found is not None:
            self._tracks = [track for track in found if track.cpu in (cpus or [track.cpu])]
        gutter, has_irqs = label_width(width), self._has_irqs
        each = 2 + has_irqs
        is_spaced = (each + 1) * len(self._tracks) <= height - 2
        lines = [ruler(session, gutter)]
        for place in self.scroller.visible(len(self._tracks), (height - 2) // (each + is_spaced)):
            lines += self._lanes(place, gutter)[:each] + [Line()] * is_spaced
        if found is None and not self._tracks:
            lines.append(Line(" Working it out…", "muted"))
        legend = Line(" ").add(" name ", "thread0").add(" who ran ▁▄█ busy · idle ", "muted")
        return [
            *lines,
            legend.add(_UNUSED, "alert")
            .add(" idle beside a queue ", "muted")
            .add("2", "woken")
            .add(" queued ", "muted")
            .add("↓", "sleeping")
            .add(" migrated here", "muted"),
        ]

    def _lanes(self, place: int, gutter: int) -> list[Line]:
        session, track = self.session, self._tracks[place]
        edges = session.viewport.edges()
        cells, widths = track.cells(edges), np.diff(edges).clip(1)
        span, choose = session.viewport.span, partial(self.scroller.go, place)
        label = self.scroller.pointer(place).add(f"CPU {track.cpu}", "bold")
        label.add(
            fit(f"{100 * cells.idle.sum() / span:.0f}% idle", gutter - label.width - 1, True)
            if gutter >= 16
            else "",
            "muted",
        )

        depths = np.ceil(cells.queued / widths - 0.1).astype(int).tolist()
        arrived = (cells.arrivals > 0).tolist()
        queue = [
            "↓" if moved and not n else " " if not n else str(n) if n < 10 else "+"
            for n, moved in zip(depths, arrived, strict=True)
        ]
        queue_roles = ["sleeping" if moved else "woken" for moved in arrived]
        handlers = cells.irq + cells.softirq
        levels = np.ceil(handlers / widths * 8).clip(0, 8).astype(int).tolist()
        rows = (
            (label, *self._who_ran(cells, widths)),
            (Line(f"  queue {cells.queued.sum() / span:.1f}", "muted"), queue, queue_roles),
            (
                Line(f"  irq {100 * handlers.sum() / span:.1f}%", "muted"),
                [LEVELS[n] for n in levels],
                ["blocked"] * len(levels),
            ),
        )
        return [
            axis_line(session, start.fitted(gutter), glyphs, roles, choose)
            for start, glyphs, roles in rows
        ]

    def _who_ran(self, cells: CpuCells, widths: Column) -> tuple[list[str], list[str]]:
        snapshot = self.session.snapshot
        selected = self.session.selection.thread_mask(snapshot)
        busy = cells.busy / widths
        is_one = (
            (cells.switches <= 1) & (cells.thread > IDLE) & (cells.thread < len(snapshot.threads))
        )
        levels = np.ceil(busy * 8).clip(0, 8).astype(int)
        glyphs: list[str] = []
        roles: list[str] = []
        for thread, run in groupby(np.where(is_one, cells.thread, -1).tolist()):
            columns = range(len(glyphs), len(glyphs) + len(list(run)))
            if thread > IDLE and len(columns) >= _LEAST_NAME_COLUMNS:
                name = thread_name(snapshot, thread).encode("ascii", "replace").decode()
                glyphs += name[: len(columns)].ljust(len(columns))
                roles += [
                    f"thread{thread % THREAD_COLOURS}" if selected[thread] else "bar muted"
                ] * len(columns)
                continue
            for column in columns:
                level, is_unused = levels[column], 2 * cells.unused[column] > widths[column]
                plain = LEVELS[level] if level else "·" if cells.idle[column] else "?"
                glyphs.append(_UNUSED if is_unused else plain)
                roles.append("alert" if is_unused else "running" if level else "faint")
        return glyphs, roles

    def detail(self) -> str:
        if (track := self._track) is None:
            return ""
        session, view = self.session, self.session.viewport
        holder = min(track.holder_at(view.cursor), len(session.snapshot.threads) - 1)
        doing = "was idle" if holder == IDLE else f"ran {thread_name(session.snapshot, holder)}"
        whole = track.cells(np.array([view.start, view.end]))
        handlers = f", {duration(whole.irq[0])} in irqs, {duration(whole.softirq[0])} in softirqs"
        handlers *= self._has_irqs
        unused = f" ({duration(whole.unused[0])} beside a queue)" * bool(whole.unused[0])
        queued, migrations = int(track.queue.depth_at(view.cursor)), int(whole.arrivals[0])
        return (
            f"At {session.clock(view.cursor)} CPU {track.cpu} {doing}, with {queued} queued. "
            f"In view: {duration(whole.idle[0])} idle{unused}, "
            f"{plural(int(whole.switches[0]), 'switch')}, "
            f"{plural(migrations, 'migration')} here{handlers}."
        )

    def keys(self) -> list[Key]:
        return [
            Key("enter", "Open the thread under the cursor", self._open, "open"),
            Key("f", "Select only this CPU", self._focus, "select"),
            Key("n ]", "Next switch on this CPU", partial(self._step, True), "next"),
            Key("p [", "Previous switch on this CPU", partial(self._step, False)),
            *super().keys(),
        ]

    def _open(self) -> None:
        if self.thread is not None:
            self.browser.open_thread(self.thread)

    def _focus(self) -> None:
        if self._track:
            self.session.selection = replace(self.session.selection, cpus=(self._track.cpu,))

    def _step(self, is_forward: bool) -> None:
        view, track = self.session.viewport, self._track
        if track and (
            time := (track.switch_after if is_forward else track.switch_before)(view.cursor)
        ):
            view.place(time)
