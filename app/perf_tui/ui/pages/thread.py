"""One thread: its time budget, its delays, its code, and the threads around it."""

from functools import partial
from itertools import zip_longest

import numpy as np

from perf_parsers.model.events import NO_PRIORITY
from perf_tui.analysis import hints
from perf_tui.analysis.explain.stalls import Stall
from perf_tui.analysis.sched.history import Interval
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.sched.thread_detail import BUCKET_FLOORS, ThreadDetail
from perf_tui.index.priorities import NICE_0
from perf_tui.index.states import IDLE, State
from perf_tui.present.realtime import periodic_text
from perf_tui.present.text import fit, plural, shown_name
from perf_tui.present.threads import priority_text, thread_name
from perf_tui.present.units import DASH, duration
from perf_tui.present.verdict import stall_kind
from perf_tui.ui.header import function_cell
from perf_tui.ui.line import Line, apportion, paragraphs, share_bar, wrapped
from perf_tui.ui.looks import STATE_GLYPHS
from perf_tui.ui.page import Browser, Document

_WAITS_KEPT = 12
_WORKING = Line(" …", "muted")


class ThreadPage(Document):
    has_time_axis = explains_spans = True

    def __init__(self, browser: Browser, thread: int) -> None:
        super().__init__(browser)
        self._thread = thread
        self._waits: list[Stall] = []
        self.title = thread_name(self.session.snapshot, thread)

    @property
    def thread(self) -> int:
        return self._thread

    def lane_count(self, height: int) -> int:
        return 1

    def stall(self) -> list[Interval]:
        """The one under the cursor, once the user has placed it."""
        return super().stall() if self.session.viewport.is_placed else []

    def moved(self) -> None:
        if self.scroller.row < len(self._waits):
            wait = self._waits[self.scroller.row]
            self.session.viewport.place(wait.start + wait.absence[0].length // 2)

    def compose(self, width: int, height: int) -> list[Line]:
        session, thread = self.session, self._thread
        selection = session.of_thread(thread)
        table = session.now("thread", selection, session.trace.select(selection).latency)
        if not len(table):
            return paragraphs([f"{self.title} has no scheduling event in the selection."], width)
        lines = [self._identity(table), *_budget(table, width)]
        if not session.snapshot.can.states:
            return lines + paragraphs(hints.schedule_hints(session.snapshot, selection), width)
        detail = session.later(
            "thread detail", selection, lambda t: t.select(selection).thread_detail(thread), False
        )
        waits = session.later(
            "thread waits",
            selection,
            lambda t: t.select(selection).stalls(None, _WAITS_KEPT),
            False,
        )

        periodic = session.later(
            "periodic", selection, lambda t: t.select(selection).periodic_threads(), False
        )
        for each in periodic or ():
            lines += wrapped(periodic_text(each), width, "accent")

        half, gap = width // 2, [Line()] * (height > 20)
        rows = max((height - len(lines) - 3 - 3 * len(gap)) // 4, 2)
        self._waits = (waits or [])[: 2 * rows]
        left = [*self._worst_waits(waits is None), *gap, *self._others(detail, rows, gap)]
        right = [
            *_delay_histogram(table, detail, width - half),
            *gap,
            *self._functions(width - half, rows),
        ]
        for one, other in zip_longest(left, right, fillvalue=Line()):
            joined = Line().extend(one.fitted(half - 1)).add(" ").extend(other)
            lines.append(self.stand_in(one, joined))
        return [*lines[: -max(len(left), len(right))], *gap, *lines[-max(len(left), len(right)) :]]

    def _identity(self, table: LatencyTable) -> Line:
        snapshot = self.session.snapshot
        thread, cgroup = snapshot.threads[self._thread], snapshot.cgroup_of(self._thread)
        counts = [plural(int(table.switches[0]), "switch")]
        if snapshot.can.tells_kinds:
            counts = [
                plural(int(table.yields[0]), "yield"),
                plural(int(table.preempts[0]), "preempt"),
            ]
        if len(snapshot.cpus):
            counts.append(plural(int(table.migrations[0]), "migration"))
        if (priority := int(snapshot.priorities[self._thread])) not in (NICE_0, NO_PRIORITY):
            counts.insert(0, priority_text(priority))
        facts = f"  tid {thread.tid}, pid {thread.pid or DASH}, {', '.join(counts)}"
        return Line(f" {shown_name(thread.name)}", "bold").add(
            facts + (f", in {cgroup}" if cgroup else "")
        )

    def _worst_waits(self, is_pending: bool) -> list[Line]:
        lines = [Line(" Worst waits", "accent bold")]
        for wait in self._waits:
            content = Line(fit(duration(wait.length), 8, True), "bold").add(
                f" {self.session.clock(wait.start)} ", "muted"
            )
            content.add(stall_kind(wait), State.NAMES[wait.absence[0].state])
            lines.append(self.link(content, partial(self.browser.open_interval, wait.absence[0])))
        return (
            lines if self._waits else [*lines, _WORKING if is_pending else Line("   none", "muted")]
        )

    def _others(self, detail: ThreadDetail | None, rows: int, gap: list[Line]) -> list[Line]:
        if detail is None:
            return []
        snapshot = self.session.snapshot

        def entry(other: int, figure: str, note: str = "") -> Line:
            content = (
                Line(fit(figure, 8, True), "bold")
                .add(f" {thread_name(snapshot, other)}")
                .add(note, "muted")
            )
            return (
                self.link(content, partial(self.browser.open_thread, other))
                if other > IDLE
                else Line(" ").extend(content)
            )

        wakers = [entry(other, f"{count:,}×") for other, count in detail.wakers[:rows]]
        takers = [
            entry(
                each.thread,
                duration(each.time),
                f", {plural(each.preemptions, 'preempt')}" * bool(each.preemptions),
            )
            for each in detail.takers[:rows]
        ]
        unknown = Line("   unknown: use perf sched record", "muted")
        nobody = Line("   nobody", "muted")
        return [
            *(
                Line(" Woken by", "accent bold"),
                *(wakers or [nobody if snapshot.can.wakeups else unknown]),
                *gap,
            ),
            *(
                Line(" Its CPU was taken by", "accent bold"),
                *(takers or [nobody if snapshot.can.whole_cpus else unknown]),
            ),
        ]

    def _functions(self, width: int, rows: int) -> list[Line]:
        found = self.session.functions("thread functions", self.session.of_thread(self._thread))
        lines = [Line("Functions", "accent bold")]
        if found is None:
            return [*lines, _WORKING]
        histogram = found.histogram
        own = np.flatnonzero(histogram.own > 0)
        picked = [own[histogram.is_off_cpu[own] == is_off][:rows] for is_off in (False, True)]
        return lines + [
            function_cell(row, width) for row in histogram.rows_at(np.concatenate(picked))
        ]


def _budget(table: LatencyTable, width: int) -> list[Line]:
    times = table.states[0].tolist()
    lines, tenths = [Line()], apportion(times, 1000)
    for state, time in enumerate(times):
        if time:
            part = (
                Line(" ")
                .add(STATE_GLYPHS[state], State.NAMES[state])
                .add(f" {tenths[state] / 10:.1f}%", "bold")
            )
            part.add(f" {State.NAMES[state]}").add(
                f" {duration(time)} " if width >= 120 else "", "muted"
            ).add(" ")
            if lines[-1].width + part.width > width:
                lines.append(Line())
            lines[-1].extend(part)
    return [
        Line(" ").extend(share_bar(times, STATE_GLYPHS, State.NAMES, max(width - 2, 1))),
        *lines,
    ]


def _delay_histogram(table: LatencyTable, detail: ThreadDetail | None, width: int) -> list[Line]:
    heading = Line("Delays", "accent bold").add("  ▓", "preempted").add(" preempted", "muted")
    heading.add("  ▒", "woken").add(" woken", "muted")
    if width >= 64 and table.delays[0]:
        heading.add(f"   avg {duration(table.average[0])}, p99 {duration(table.p99_of(0))}")
    if detail is None:
        return [heading, _WORKING]
    counts = detail.preempted + detail.woken
    used, lines, room = np.flatnonzero(counts), [heading], max(width - 19, 1)
    for bucket in range(used[0], used[-1] + 1) if len(used) else ():
        label = duration(BUCKET_FLOORS[bucket]).replace(".00 ", " ").replace(".0 ", " ")
        cells = -(-room * int(counts[bucket]) // int(counts.max()))
        bar = share_bar(
            [int(detail.preempted[bucket]), int(detail.woken[bucket])],
            "▓▒",
            ("preempted", "woken"),
            cells,
        )
        lines.append(
            Line(fit(label + "+", 8, True) + " ", "muted")
            .extend(bar)
            .add(f" {counts[bucket] or ''}")
        )
    return lines if len(used) else [heading, Line("  none", "muted")]
