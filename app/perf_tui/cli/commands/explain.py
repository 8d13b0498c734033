from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from perf_parsers.model.events import INTERRUPT
from perf_tui.analysis.explain.explanation import Explanation
from perf_tui.analysis.explain.stalls import KINDS
from perf_tui.analysis.hints import schedule_hints
from perf_tui.analysis.sched.history import Interval
from perf_tui.analysis.selection import listed_threads
from perf_tui.api import Opening
from perf_tui.cli.evidence import evidence_lines
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import emit
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State
from perf_tui.present.blame import INTERRUPTS
from perf_tui.present.evidence import evidence_notes, shown_holders
from perf_tui.present.threads import thread_name
from perf_tui.present.units import parse_moment, seconds
from perf_tui.present.verdict import verdict

_DEFAULT_LIMIT = 10
_KINDS = {"delay": ("delay", "open"), "all": KINDS}


def run(arguments: Namespace, opening: Opening) -> None:
    if arguments.at and not (arguments.tid or arguments.comm):
        raise UserError("--at needs a thread: name it with --tid.")
    given = Input(opening, arguments)
    snapshot, selection, notes = given.snapshot, given.selection, []
    if arguments.at and snapshot.can.states:
        absences = _absences_at(given, arguments.at)
        if not absences:
            notes.append("At that time the thread was running, or was not in the recording.")
    else:
        kinds = _KINDS.get(arguments.kind, (arguments.kind,))
        found = given.stalls(kinds, arguments.limit or _DEFAULT_LIMIT)
        absences = [stall.absence for stall in found]
        if snapshot.can.states and not found:
            notes.append("The selection has no such stall.")
    explained = [given.explain(absence) for absence in absences]
    rows = [_values(given, each) for each in explained]
    emit(
        arguments,
        {"complete": snapshot.recording.complete, "stalls": rows},
        given.hints() + notes + schedule_hints(snapshot, selection),
        lambda: (line for each in explained for line in _story(given, each)),
        rows,
        ("tid", "comm", "start_ns", "duration_ns", "state", "open", "verdict", "cpu_wait_ns"),
    )


def _absences_at(given: Input, moment: str) -> list[list[Interval]]:
    snapshot = given.snapshot
    try:
        time = parse_moment(moment, snapshot.start, snapshot.recording.wall_clock_offset)
    except ValueError as error:
        raise UserError(f"--at: {error}.") from error
    if not snapshot.start <= time <= snapshot.end:
        span = f"{seconds(snapshot.start)} to {seconds(snapshot.end)}"
        raise UserError(f"--at {moment} is outside the recording, which runs from {span}.")
    threads = np.flatnonzero(listed_threads(snapshot, given.selection)).tolist()
    absences = filter(None, (given.history().absence(thread, time) for thread in threads))
    return sorted(absences, key=lambda absence: absence[0].start - absence[-1].end)


def _who(snapshot: Snapshot, thread: int) -> dict[str, Any]:
    if thread < IDLE:
        return {"tid": -1, "comm": "[unknown]"}
    return {"tid": snapshot.threads[thread].tid, "comm": snapshot.threads[thread].name}


def _values(given: Input, found: Explanation) -> dict[str, Any]:
    snapshot, evidence = given.snapshot, found.evidence
    path, delay = evidence.path, evidence.delay
    return {
        **_who(snapshot, found.thread),
        **{"start_ns": found.start, "duration_ns": found.length},
        **{"state": State.NAMES[found.absence[0].state], "open": found.absence[-1].is_open},
        "verdict": verdict(snapshot, found, given.clock),
        "cpu_wait_ns": delay.time if delay else None,
        "culprits": [
            {
                **_who(snapshot, each.thread),
                **{"percent": round(path.percent(each.time), 3), "time_ns": each.time},
                "priority": None if each.priority is None else each.priority + 100,
                "cgroup": snapshot.cgroup_of(each.thread) if each.thread > IDLE else None,
                "functions": [
                    {"symbol": name, "percent": round(share, 2)}
                    for name, share in evidence.functions.get(each.thread, [])[:5]
                ],
            }
            for each in (delay.holders if delay and shown_holders(evidence) else ())
        ],
        "path": [
            {**_who(snapshot, thread), "percent": round(path.percent(time), 3), "time_ns": time}
            for thread, time in path.shares()
        ],
        "hops": [
            {
                **_who(snapshot, hop.thread),
                **{"state": State.NAMES[hop.interval.state], "time_ns": hop.time},
                "waits_on": evidence.sites.get(hop),
                "woken_by": None if hop.waker is None else thread_name(snapshot, hop.waker),
                "interrupt": hop.source.name.lower()
                if hop.waker == INTERRUPT and hop.source in INTERRUPTS
                else None,
            }
            for hop in path.hops
        ],
        "queued_on": delay.cpus if delay else [],
        "idle_cpus": [cpu for cpu, _ in evidence.idle_cpus],
        "notes": evidence_notes(snapshot, evidence),
    }


def _story(given: Input, found: Explanation) -> Iterator[str]:
    yield verdict(given.snapshot, found, given.clock)
    yield from evidence_lines(given.snapshot, found.evidence, "    ")
    yield ""
