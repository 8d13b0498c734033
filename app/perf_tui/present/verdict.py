"""An explanation in a plain sentence, and its evidence as tables."""

from collections.abc import Callable

from perf_parsers.batch import INTERRUPT, NO_TASK
from perf_tui.analysis import hints
from perf_tui.analysis.critical_path import Hop
from perf_tui.analysis.explain import Culprit, Delay, Explanation
from perf_tui.analysis.stalls import Stall
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import listed, shown_name
from perf_tui.present.units import DASH, duration, percent, seconds

_SOLE_CULPRIT_PERCENT = 90
_NOTABLE_PERCENT = 10
_MOST_ROWS = 24
_LONGEST_WAKE_NS = 2_000_000  # even the deepest idle states are left sooner


def thread_name(snapshot: Snapshot, thread: int) -> str:
    special = {INTERRUPT: "an interrupt", NO_TASK: "[unknown]", IDLE: "[idle]"}
    return special.get(thread) or shown_name(snapshot.threads[thread].name)


def priority_text(priority: int | None) -> str:
    if priority is None:
        return DASH
    if priority < -100:
        return "deadline"
    return f"real-time {-1 - priority}" if priority < 0 else f"nice {priority - 20}"


def functions_text(functions: list[tuple[str, float]], most: int = 3) -> str:
    if len(functions) == 1:
        return functions[0][0]
    return ", ".join(f"{name} {share:.0f}%" for name, share in functions[:most])


def hop_text(snapshot: Snapshot, found: Explanation, hop: Hop) -> str:
    """What the thread was doing, and what ended it."""
    site = found.sites.get(hop.interval, "")
    if hop.interval.is_runnable:
        cpu = hop.interval.end_cpu
        return f"waiting for {f'CPU {cpu}' if cpu >= 0 else 'a CPU'}"
    if hop.waker is None or hop.waker == NO_TASK:
        return site
    return ", ".join(filter(None, [site, f"woken by {thread_name(snapshot, hop.waker)}"]))


def verdict(snapshot: Snapshot, found: Explanation, clock: Callable[[int], str] = seconds) -> str:
    name, first, delay = thread_name(snapshot, found.thread), found.absence[0], found.delay
    if first.state == State.UNKNOWN:
        return (
            f"What {name} did for {duration(first.length)} from {clock(first.start)} is unknown: "
            "the recording lacks some of its events."
        )
    if delay and not first.is_asleep:
        return f"{name} {_delay_story(snapshot, delay, clock)}."
    if delay and delay.interval.length > first.length:
        return (
            f"{name} slept {duration(first.length)}, then {_delay_story(snapshot, delay, clock)}."
        )
    return _sleep_story(snapshot, found, clock)


def evidence_notes(snapshot: Snapshot, found: Explanation) -> list[str]:
    notes = []
    if (delay := found.delay) and shown_culprits(found):
        if len(set(delay.cpus)) > 1:
            route = " → ".join(str(cpu) for cpu in delay.cpus[:8])
            notes.append(f"The wait ended on another CPU: it was queued on CPU {route}.")
        if delay.is_guess:
            notes.append(
                f"It left CPU {delay.interval.cpu} and ran on CPU {delay.interval.end_cpu}, "
                "so its queue is a guess. Record migrations with: -e sched:sched_migrate_task"
            )
        if delay.unsampled:
            notes.append(
                f"The CPU took no clock sample for {duration(delay.unsampled)}. It may have "
                "been paused by a hypervisor, or had interrupts off."
            )
        if delay.went_idle:
            notes.append("To confirm a quota, see nr_throttled in the cgroup's cpu.stat.")
        elif delay.idle_cpus:
            idle = listed([f"CPU {n} ({duration(time)})" for n, time in delay.idle_cpus], 4)
            notes.append(f"Meanwhile {idle} stood idle. Check the thread's CPU affinity.")
        elif snapshot.can.whole_cpus and len(snapshot.cpus) > 1:
            notes.append("No other CPU stood idle for even half of the wait.")
    if found.path.note and found.absence[0].is_asleep:
        notes.append(f"The path ends early: {found.path.note}.")
    if found.absence[0].is_asleep and not snapshot.can.wakeups:
        notes.append(hints.NO_WAKEUPS)
    elif not snapshot.can.whole_cpus:
        notes.append(hints.NO_WHOLE_CPUS)
    return notes


def _delay_story(snapshot: Snapshot, delay: Delay, clock: Callable[[int], str]) -> str:
    wait = delay.interval
    began = "was preempted" if wait.state == State.PREEMPTED else "woke"
    waited = "has been waiting" if wait.is_open else "waited"
    return (
        f"{began} at {clock(wait.start)} and {waited} {duration(wait.length)} "
        f"for {_queue(delay)}; {_blame(snapshot, delay)}"
    )


def _queue(delay: Delay) -> str:
    cpus = [str(cpu) for cpu in dict.fromkeys(delay.cpus)]
    return (
        f"CPU{'s' * (len(cpus) > 1)} {listed(cpus)}" if cpus else "a CPU"
    ) + " (a guess)" * delay.is_guess


def _blame(snapshot: Snapshot, delay: Delay) -> str:
    wait = delay.interval
    shares = [(each, 100 * each.time / max(wait.length, 1)) for each in delay.culprits]
    if not shares or (shares[0][0].thread < IDLE and shares[0][1] > 50):
        return "the recording does not show who held it"
    idle = sum(share for culprit, share in shares if culprit.thread == IDLE)
    idle_story = f"the CPU stood idle for {idle:.0f}% of that, so " + (
        "most likely a cgroup quota (cpu.max) throttled it, or else the CPU was slow to wake"
        if wait.state == State.PREEMPTED or wait.length * idle > _LONGEST_WAKE_NS * 100
        else "most likely the CPU was slow to wake, or else a cgroup quota throttled it"
    )
    busy = [(culprit, share) for culprit, share in shares if culprit.thread > IDLE]
    if shares[0][0].thread == IDLE or not busy:
        return idle_story
    top, share = busy[0]
    if delay.went_idle:
        return (
            "the CPU went idle while it was queued, so most likely a cgroup quota (cpu.max) "
            f"throttled it, and {_culprit(snapshot, top, delay)} only filled the gap"
        )
    code = f", in {top.functions[0][0]}" if top.functions else ""
    if share >= _SOLE_CULPRIT_PERCENT:
        return f"{_culprit(snapshot, top, delay)} held it{code}"
    notable = [each for each in busy[1:3] if each[1] >= _NOTABLE_PERCENT]
    rest = [f"{_culprit(snapshot, each, delay)} for {part:.0f}%" for each, part in notable]
    if sum(part for _, part in busy[1 + len(rest) :]) >= _NOTABLE_PERCENT:
        rest.append(f"{len(busy) - 1 - len(rest)} more")
    story = f"{_culprit(snapshot, top, delay)} held it for {share:.0f}%{code}"
    story += f", then {listed(rest)}" if rest else ""
    return f"{story}; {idle_story}" if idle >= 2 * _NOTABLE_PERCENT else story


def _culprit(snapshot: Snapshot, culprit: Culprit, delay: Delay) -> str:
    wait, name = delay.interval, thread_name(snapshot, culprit.thread)
    named = {wait.thread, *(each.thread for each in delay.culprits[:3])} - {culprit.thread}
    is_ambiguous = any(thread_name(snapshot, other) == name for other in named)
    remarks = [f"tid {snapshot.threads[culprit.thread].tid}"] if is_ambiguous else []
    if culprit.priority is not None and culprit.priority != 20:
        remarks.append(
            "real-time" if -100 <= culprit.priority < 0 else priority_text(culprit.priority)
        )
    cgroup = snapshot.cgroup_of(culprit.thread)
    if cgroup not in (None, "/", snapshot.cgroup_of(wait.thread)):
        remarks.append(f"cgroup {shown_name(str(cgroup))}")
    return name + (f" ({', '.join(remarks)})" if remarks else "")


def _sleep_story(snapshot: Snapshot, found: Explanation, clock: Callable[[int], str]) -> str:
    first, cause = found.absence[0], found.cause
    verb = "slept" if first.state == State.SLEEPING else "was blocked"
    site = f" ({found.sites[first]})" if first in found.sites else ""
    story = (
        f"{thread_name(snapshot, found.thread)} {verb} for {duration(found.length)} "
        f"from {clock(found.start)}{site}"
    )
    if first.is_open and len(found.absence) == 1:
        return f"{story}, and nothing has woken it."
    chain = list(dict.fromkeys(hop.interval.thread for hop in found.path.hops))
    if cause is None or len(chain) == 1:
        waker = found.absence[-1].peer if found.delay else NO_TASK
        if waker == NO_TASK:
            return f"{story}; the recording does not show what woke it."
        aside = ", as a timer or a device does" if waker == INTERRUPT else ""
        return f"{story}, until {thread_name(snapshot, waker)} woke it{aside}."
    blamed = cause.interval
    links = [thread_name(snapshot, n) for n in chain[1 : max(chain.index(blamed.thread), 1) + 1]]
    if len(links) > 4:
        links = [links[0], f"{len(links) - 2} more threads in turn", links[-1]]
    story += f"; it waited for {', which waited for '.join(links)}"
    if blamed.state == State.UNKNOWN:
        return f"{story}; the path ends there, as {found.path.note}."
    time = f"{duration(cause.time)} ({percent(found.percent(cause.time), 0)})"
    if blamed.state == State.RUNNING:
        code = f", in {found.cause_functions[0][0]}" if found.cause_functions else ""
        deed = f"ran for {time}{code}"
    elif delay := found.cause_delay or (found.delay if blamed.is_runnable else None):
        deed = f"waited {time} for {_queue(delay)}; {_blame(snapshot, delay)}"
    else:
        verb = "slept" if blamed.state == State.SLEEPING else "was blocked"
        deed = f"{verb} for {time}" + (
            f", waiting on {found.sites[blamed]}" if blamed in found.sites else ""
        )
    subject = ", which" if blamed.thread != found.thread else ", and then"
    return f"{story}{subject} {deed}."


def stall_kind(stall: Stall) -> str:
    if stall.kind == "delay":
        return State.NAMES[stall.absence[0].state]
    return {"open": "still waiting", "blocked": "blocked (D)", "sleep": "unusual sleep"}[stall.kind]


def shown_hops(found: Explanation) -> list[Hop]:
    """The chain of sleeps, and of the rest only what took a share worth a row."""
    if not found.absence[0].is_asleep:
        return []
    hops = [hop for hop in found.path.hops if not hop.time or found.percent(hop.time) >= 1]
    return hops[:_MOST_ROWS]


def shown_culprits(found: Explanation) -> list[Culprit]:
    if found.delay is None or found.percent(found.delay.interval.length) < _NOTABLE_PERCENT:
        return []
    first, rest = found.delay.culprits[:1], found.delay.culprits[1:_MOST_ROWS]
    return first + [each for each in rest if found.percent(each.time) >= 1 or each.thread == IDLE]


def path_sheet(snapshot: Snapshot, found: Explanation) -> Sheet:
    rows = [
        [
            *(
                percent(found.percent(hop.time)) if hop.time else "",
                duration(hop.time or hop.longest),
            ),
            *(thread_name(snapshot, hop.interval.thread), State.NAMES[hop.interval.state]),
            hop_text(snapshot, found, hop),
        ]
        for hop in shown_hops(found)
    ]
    return Sheet([">Share", ">Time", "Path", "State", ""], rows)


def culprit_sheet(snapshot: Snapshot, found: Explanation) -> Sheet:
    culprits = shown_culprits(found)
    cgroups = [snapshot.cgroup_of(each.thread) if each.thread > IDLE else None for each in culprits]
    has_cgroups = not set(cgroups) <= {None, "/"}
    rows = [
        [
            *(percent(found.percent(each.time)), duration(each.time)),
            thread_name(snapshot, each.thread),
            str(snapshot.threads[each.thread].tid) if each.thread > IDLE else DASH,
            priority_text(each.priority),
            *[cgroup or DASH] * has_cgroups,
            functions_text(each.functions) or DASH,
        ]
        for each, cgroup in zip(culprits, cgroups, strict=True)
    ]
    headings = [">Share", ">Time", "Held the CPU", ">TID", "Priority", *["Cgroup"] * has_cgroups]
    return Sheet([*headings, "Ran"], rows)
