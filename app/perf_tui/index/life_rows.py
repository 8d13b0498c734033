"""What `lives` keeps of a thread."""

from perf_parsers.native.structs import Int8, Int16, Int32, Int64, Struct, laid_out


@laid_out
class Life(Struct):
    """A thread's last switch, and any wake-up since."""

    since: Int64
    woken_at: Int64
    room: Int32  # for its intervals in this segment
    next_row: Int32
    thread: Int32
    peer: Int32
    stack: Int32
    waker: Int32
    waker_stack: Int32
    told_stack: Int32  # what samples have said of a switch-out whose record is still to come
    cpu: Int16
    wake_cpu: Int16
    edge: Int8
    told_edge: Int8
    was_woken_early: Int8  # a wake-up came before that yield
    wakeups: Int8  # since then: 0, 1, or 2 for more
