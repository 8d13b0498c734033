"""What `lives` keeps of a thread, and of an interval."""

from perf_parsers.native.structs import Int8, Int16, Int32, Int64, Struct, laid_out


@laid_out
class Life(Struct):
    """A thread's last switch, and any wake-up since."""

    since: Int64
    woken_at: Int64
    settled: Int64  # so many of its intervals have not been sealed yet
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


@laid_out
class IntervalRow(Struct):
    """See `segment.Intervals`."""

    start: Int64
    length: Int64
    peer: Int32
    stack: Int32
    cpu: Int16
    end_cpu: Int16
    state: Int16
    edge: Int16
