"""Says exactly what is under the timeline's cursor."""

from perf_tui.analysis.sched.history import Interval
from perf_tui.index.states import IDLE, Edge, State
from perf_tui.present.threads import thread_name
from perf_tui.present.units import duration
from perf_tui.present.verdict import verdict
from perf_tui.ui.session import Session

_ENDINGS = {
    **{Edge.PREEMPT: "was preempted", Edge.SLEEP: "yielded", Edge.BLOCK: "yielded, to block"},
    **{Edge.OUT: "switched out", Edge.DEATH: "exited"},
}


def under_cursor(session: Session, thread: int) -> str:
    time, name = session.viewport.cursor, thread_name(session.snapshot, thread)
    interval = session.history.at(thread, time)
    if interval is None:
        return f"At {session.clock(time)}, {name} had not been seen yet, or had exited."
    absence = session.stall_at(thread, time)
    if absence and not session.viewport.is_following and (found := session.explanation(absence)):
        return verdict(session.snapshot, found, session.clock)
    return f"{name} {interval_text(session, interval)}."


def measure_text(session: Session) -> str:
    if (ends := session.measured) is None:
        return ""
    text = (
        f"{duration(ends[1] - ends[0])}, from {session.clock(ends[0])} to {session.clock(ends[1])}."
    )
    if session.ruler is None:
        return f"{text} Move the cursor to the other end of the range, and press v again."
    if session.ruler.end is None:
        return f"{text} Move the cursor, or step with n and p; m fixes the measure, esc drops it."
    return ""


def interval_text(session: Session, interval: Interval) -> str:
    span = f"for {duration(interval.length)} from {session.clock(interval.start)}"
    verb = "is" if interval.is_open and session.viewport.is_live else "was"
    span += ", and counting" if verb == "is" else ", up to the end" * interval.is_open
    if interval.state == State.RUNNING:
        place = f" on CPU {interval.cpu}" if interval.cpu >= 0 else ""
        after = None if interval.is_open else session.history.at(interval.thread, interval.end)
        ending = f", then {_ENDINGS[after.edge]}" if after and after.edge in _ENDINGS else ""
        if after and after.edge == Edge.PREEMPT and after.peer > IDLE:
            ending += f" by {thread_name(session.snapshot, after.peer)}"
        return f"{verb} running{place} {span}{ending}"
    doing = (
        "",
        "preempted",
        "woken and waiting for a CPU",
        "sleeping",
        "blocked",
        "in an unknown state",
    )
    return f"{verb} {doing[interval.state]} {span}"
