"""Tells a stall from a thread that had nothing to do, or only more of the same."""

from itertools import pairwise

from perf_tui.analysis.diagnosis.blame import Blame, Cause
from perf_tui.analysis.diagnosis.meanings import Role, Source
from perf_tui.analysis.diagnosis.rhythm import LEAST_VISITS, Rest
from perf_tui.analysis.diagnosis.rhythms import Rhythms
from perf_tui.analysis.diagnosis.suspects import MAY_BE_IDLE, Kind
from perf_tui.analysis.diagnosis.work import share_in
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.explain.critical_path import Hop, Path
from perf_tui.index.snapshot import Snapshot

_REQUEST_NS = 20_000_000  # from sending a request to waiting for its reply
_LEAST_PERCENT = 50
_AROUND_NS, _MOST_ASLEEP, _USUAL_CODE = 1_000_000_000, 0.25, 0.3


def is_idleness(snapshot: Snapshot, rhythms: Rhythms, kind: Kind, path: Path, blame: Blame) -> bool:
    if blame.cause is Cause.NONE:
        return True
    chain = blame.hop.chain()
    own = chain[0]
    if kind is Kind.LAST_STEP:  # it may just have moved on to its next business
        is_new = (rhythms.waits_of(own.thread).site == own.site_number).sum() < LEAST_VISITS
        return (
            own.interval.is_asleep
            and own.site.role is Role.PLAIN
            and (bool(is_new) or rhythms.is_at_rest(own))
        )
    if not _may_be_idle(rhythms, kind, own):
        return False
    if blame.cause is Cause.UNKNOWN:
        return snapshot.can.wakeups
    if path.percent(blame.time) < _LEAST_PERCENT:
        return True
    sleeps = [hop for hop in chain if hop.interval.is_asleep]
    rests = [_rest(rhythms, hop) for hop in sleeps]
    if kind is Kind.REPLY:
        is_explained = blame.cause is not Cause.ASLEEP or Rest.NO in rests[1:]
        return not (
            is_explained and _has_asked(rhythms, chain) and own.site.role is not Role.ACCEPT
        )
    if not rests or rests[0] is Rest.NO:
        return False
    if any(hop.source is Source.TERMINAL for hop in sleeps):  # someone's command took a while
        return True
    if rests[0] is Rest.USUAL and not _are_acquainted(snapshot, rhythms, chain):
        return True
    if Rest.NO in rests:
        return False
    if blame.cause is Cause.ASLEEP:
        return Rest.USUAL in (rests[0], rests[-1])
    if blame.cause is not Cause.BUSY or rests[0] is Rest.MAYBE or kind is Kind.SINGULAR_WAIT:
        return False
    # A pool is idle while its owner computes, unless that is out of character.
    is_request = own.site.reason != "child" and _has_asked(rhythms, chain)
    run = blame.hop.interval
    return not is_request and not rhythms.step_at(run.thread, run.start).is_slow.any()


def is_saturation(code: Code, rhythms: Rhythms, path: Path, blame: Blame) -> bool:
    """A thread that hardly ever rests has long steps by chance, in the code that it always runs."""
    thread, function = path.thread, blame.place.function
    if blame.cause is not Cause.BUSY or blame.hop.parent or function is None:
        return False
    waits = rhythms.waits_of(thread)
    around = [(path.start - _AROUND_NS, path.start), (path.end, path.end + _AROUND_NS)]
    lived = (
        [(max(a, int(waits.start[0])), min(b, int(waits.end[-1]))) for a, b in around]
        if len(waits)
        else []
    )
    asleep = sum(
        int((waits.end.clip(a, b) - waits.start.clip(a, b)).sum()) for a, b in lived if a < b
    )
    is_saturated = asleep < _MOST_ASLEEP * sum(max(b - a, 0) for a, b in lived)
    return is_saturated and share_in(code, thread, function, *around) >= _USUAL_CODE


def is_bystander(snapshot: Snapshot, rhythms: Rhythms, kind: Kind, blame: Blame) -> bool:
    """Whether it only got no work meanwhile, and was not waiting for a reply."""
    chain = blame.hop.chain()
    if not _may_be_idle(rhythms, kind, chain[0]) or not chain[0].interval.is_asleep:
        return False
    # A server's spare thread waits for the very client that its sibling keeps waiting.
    pids = [int(snapshot.pids[hop.thread]) for hop in chain]
    comes_back = any(a != b == pids[0] for a, b in pairwise(pids))
    return comes_back or (_rest(rhythms, chain[0]) is Rest.USUAL and not _has_asked(rhythms, chain))


def _may_be_idle(rhythms: Rhythms, kind: Kind, own: Hop) -> bool:
    """A step can, if most of it is a wait that is akin to a rest."""
    return kind in MAY_BE_IDLE or (kind is Kind.STEP and rhythms.is_at_rest(own))


def idle_holder(rhythms: Rhythms, blame: Blame) -> Hop | None:
    """A thread that is needed, was not asked for anything, and waits for its own next input."""
    for waiter, holder in pairwise(blame.hop.chain()):
        is_waiting_for_input = (
            holder.interval.is_asleep
            and holder.site.reason not in ("timer", "child", "")
            and holder.source is not Source.TIMER  # then it went on with no input
            and holder.site != waiter.site
            and _rest(rhythms, holder) is not Rest.NO
        )
        is_needed = _rest(rhythms, waiter) is Rest.NO and waiter.site.reason != "child"
        if is_waiting_for_input and is_needed and not _has_asked(rhythms, [waiter, holder]):
            return holder
    return None


def _rest(rhythms: Rhythms, hop: Hop) -> Rest:
    return Rest.MAYBE if hop.is_before_first else rhythms.rest_at(hop.thread, hop.site_number)


def _woke(rhythms: Rhythms, waker: int, hop: Hop, first: int, last: int) -> bool:
    """Whether `waker` woke the hop's thread in this time."""
    waits = rhythms.waits_of(hop.thread)
    return bool((waits.waker[slice(*waits.end.searchsorted([first, last + 1]))] == waker).any())


def _has_asked(rhythms: Rhythms, chain: list[Hop]) -> bool:
    """Whether the first thread set one of the others going just before it began to wait."""
    asker, began = chain[0].thread, chain[0].span[0]
    return any(_woke(rhythms, asker, hop, began - _REQUEST_NS, began) for hop in chain[1:])


def _are_acquainted(snapshot: Snapshot, rhythms: Rhythms, chain: list[Hop]) -> bool:
    """A server is not waiting for a client that it has never heard of."""
    own, began = chain[0], chain[0].span[0]
    return len(chain) == 1 or any(
        snapshot.pids[hop.thread] == snapshot.pids[own.thread]
        or _woke(rhythms, own.thread, hop, 0, began)
        or _woke(rhythms, hop.thread, own, 0, began)
        for hop in chain[1:]
    )
