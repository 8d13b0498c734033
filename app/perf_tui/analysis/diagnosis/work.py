"""What a thread was doing while it had a CPU, and the function to name for it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import Samples
from perf_parsers.quick_start import regex
from perf_tui.analysis.diagnosis.handlers import time_handling
from perf_tui.analysis.diagnosis.meanings import (
    AT_MEMORY_LIMIT,
    IRQ_ENTRY,
    PAGE_FAULT,
    RECLAIM,
    Stack,
    has_frame,
    kernel_names,
    system_call,
)
from perf_tui.analysis.explain.code import Code, named_stacks
from perf_tui.analysis.profile.sampling import samples_of, time_unsampled
from perf_tui.analysis.profile.wait_reasons import traits_of
from perf_tui.symbols.languages import Layer, language_of
from perf_tui.symbols.symbolizer import TRUNCATED_FRAME, Function

_MOST_SAMPLES = 128  # each may have to be unwound, and this many settle what most of the time was
_LONGEST_NAME = 120  # a longer one is a template's, and its caller says more
_LEAST_SHARE = 0.2
_NO_HELP = regex(
    r"^(main|_start|start_thread|clone3?|kthread|ret_from_fork\w*)$|@plt$"
    r"|nanosleep|usleep|clock_gettime|futex|syscall|__libc"
)
# Such a function says that the thread waited, and only its caller says what for.
MERE_WAIT = regex(r"sleep|pause|(^|_)nap|wait|park|delay", re.IGNORECASE)
_SHARED_LIBRARY = regex(r"\.so($|[. ])")
_PAGING = regex(rf"{RECLAIM}|do_swap_page|filemap_fault")
_RECLAIM = regex(RECLAIM)
_ENTRY = regex(
    r"resched|^_raw_|exit_to_user|irqentry_|^(asm_|entry_|el\d|ret_from|x64_sys_call)|sysvec_"
)
_FAULT = regex(PAGE_FAULT)
_SPIN = regex(r"spin_lock|spin_on_owner|optimistic_spin|osq_lock|sched_yield")


@dataclass(frozen=True)
class Place:
    """The function to name, and a stack that has it."""

    function: Function | None = None
    stack: Stack = ()


@dataclass(frozen=True)
class Work:
    time: int
    place: Place
    # Parts of `time`.
    unsampled: int = 0  # clock samples were due, and did not come
    in_interrupts: int = 0
    paging: int = 0  # reading pages in, reclaim and compaction
    reclaiming: int = 0  # those last two
    is_at_memory_limit: bool = False  # of its cgroup
    # What most samples had in common.
    kernel_function: Function | None = None
    call: str = ""
    is_faulting: bool = False
    is_spinning: bool = False


def work_of(code: Code, thread: int, starts: Column, ends: Column) -> Work:
    """During these stretches, which are in order."""
    time, samples = (
        int((ends - starts).sum()),
        samples_of(code.snapshot, thread, int(starts[0]), int(ends[-1])),
    )
    samples = samples[samples.time < ends[starts.searchsorted(samples.time, "right") - 1]]
    unsampled = time_unsampled(code.snapshot, samples.time, starts, ends)
    handling = time_handling(code.snapshot, thread, starts, ends)
    unsampled = max(unsampled - handling, 0)  # a hard interrupt holds the clock's own off
    if not len(samples):
        return Work(time, Place(), unsampled, handling)
    stacks, shares = _stacks_of(code, samples)
    kernels = [kernel_names(stack) for stack in stacks]

    def share(wanted: Sequence[bool]) -> float:
        return float(sum(each for each, counts in zip(shares, wanted, strict=True) if counts))

    in_irq = [has_frame(names, IRQ_ENTRY) for names in kernels]
    is_paging = [has_frame(n, _PAGING) and not irq for n, irq in zip(kernels, in_irq, strict=True)]
    calls = defaultdict[str, float](float)
    for stack, part in zip(stacks, shares, strict=True):
        calls[system_call(stack)] += part
    call = max(calls, key=calls.__getitem__)
    is_in_kernel = [bool(names) and not irq for names, irq in zip(kernels, in_irq, strict=True)]
    handled = max(round((time - unsampled) * share(in_irq)), handling)
    return Work(
        time,
        place_of(with_callers(stacks), shares),
        unsampled,
        in_interrupts=handled,
        paging=round((time - unsampled) * share(is_paging)),
        reclaiming=round((time - unsampled) * share([has_frame(n, _RECLAIM) for n in kernels])),
        is_at_memory_limit=any(has_frame(names, AT_MEMORY_LIMIT) for names in kernels),
        kernel_function=kernel_function_of(stacks, shares) if share(is_in_kernel) > 0.5 else None,
        call=call if calls[call] > 0.5 else "",
        is_faulting=share([has_frame(names, _FAULT) for names in kernels]) > 0.5,
        is_spinning=share([has_frame([f.name for f in stack], _SPIN) for stack in stacks]) > 0.5,
    )


def share_in(code: Code, thread: int, function: Function, *spans: tuple[int, int]) -> float:
    """Of the thread's samples in these times, those that have this function."""
    samples = Samples.concat([samples_of(code.snapshot, thread, *span) for span in spans])
    if not len(samples):
        return 0
    stacks, shares = _stacks_of(code, samples)
    return sum(share for stack, share in zip(stacks, shares, strict=True) if function in stack)


def _stacks_of(code: Code, samples: Samples) -> tuple[list[list[Function]], list[float]]:
    """The distinct stacks, and the share of each."""
    samples = samples[:: len(samples) // _MOST_SAMPLES + 1]
    stacks, places = named_stacks(
        code.snapshot, code.symbolizer, samples.tid, samples.time, samples.stack
    )
    periods = samples.period.clip(1)
    return stacks, (np.bincount(places, periods) / periods.sum()).tolist()


def with_callers(stacks: Sequence[Stack]) -> list[Stack]:
    """A stack that could not be unwound past a function takes its callers from one that could."""
    callers: dict[Function, Stack] = {}
    for stack in sorted(stacks, key=len):
        callers |= {frame: stack[depth + 1 :] for depth, frame in enumerate(stack[:-2])}
    return [
        [*stack[:-1], *callers[stack[-2]]]
        if len(stack) > 1 and stack[-1].name == TRUNCATED_FRAME and stack[-2] in callers
        else stack
        for stack in stacks
    ]


def place_of(stacks: Sequence[Stack], shares: Sequence[float]) -> Place:
    """The deepest function that covers most of the time and tells the reader something."""
    for tells in (_is_own_function, _is_library_code, _is_kernel_thread_code):
        covered, depths = defaultdict[str, float](float), defaultdict[str, float](float)
        for stack, share in zip(stacks, shares, strict=True):
            frames = _without_launcher(stack)
            names = dict.fromkeys(frame.name for frame in frames if tells(frame, stack))
            for depth, name in enumerate(names):
                covered[name] += share
                depths[name] += share * depth
        if covered and (greatest := max(covered.values())) >= _LEAST_SHARE:
            most = [name for name, share in covered.items() if share > 0.5 or share == greatest]
            return _with_stack(min(most, key=lambda n: depths[n] / covered[n]), stacks, shares)
    return Place(None, stacks[int(np.argmax(shares))])


def caller_of_wait(place: Place) -> Function | None:
    """Where the function is a mere wait or a library's, only its caller says where to look."""
    if place.function is None:
        return None
    outer = place.stack[list(place.stack).index(place.function) + 1 :]
    callers = [
        f for f in outer if is_own_code(f) and f.is_named and not is_under_language(f, outer)
    ]
    if MERE_WAIT.search(place.function.name):
        wrappers = list(takewhile(lambda frame: MERE_WAIT.search(frame.name), callers))
        return next(iter(wrappers[1:][-1:] or callers[len(wrappers) :]), None)
    own = (f for f in callers if is_telling(f) and f.layer is Layer.NATIVE and not _is_shared(f))
    return next(own, None) if _is_shared(place.function) else None


def _is_shared(frame: Function) -> bool:
    return bool(_SHARED_LIBRARY.search(frame.binary.name))


def nameless_language(frame: Function) -> str:
    return "" if frame.is_named else language_of(frame.binary)


def _without_launcher(stack: Stack) -> Stack:
    """The native functions around a runtime's nameless code only started it."""
    for depth, frame in enumerate(stack):
        if nameless_language(frame):
            return [*stack[:depth], *(f for f in stack[depth:] if f.layer is Layer.LANGUAGE)]
    return stack


def kernel_function_of(stacks: Sequence[Stack], shares: Sequence[float]) -> Function | None:
    """The deepest in the kernel that covers most of the time."""
    kernels = [[frame for frame in stack if frame.binary.is_kernel] for stack in stacks]
    return place_of(
        [[f for f in each if not _ENTRY.search(f.name)] for each in kernels], shares
    ).function


def _with_stack(name: str, stacks: Sequence[Stack], shares: Sequence[float]) -> Place:
    found = [
        (share, len(stack), Place(frame, stack))
        for stack, share in zip(stacks, shares, strict=True)
        for frame in stack
        if frame.name == name
    ]
    return max(found, key=lambda each: each[:2])[2]


def is_telling(frame: Function) -> bool:
    is_function = frame.is_named and not frame.is_placeholder
    return is_function and len(frame.name) <= _LONGEST_NAME and not _NO_HELP.search(frame.name)


def is_own_code(frame: Function) -> bool:
    """Outside the kernel and libc."""
    return not frame.binary.is_kernel and not traits_of(frame).is_libc and not frame.is_placeholder


def is_under_language(frame: Function, stack: Stack) -> bool:
    """Whether it is a runtime's, in a stack that has the user's own functions too."""
    is_runtime = frame.layer in (Layer.RUNTIME, Layer.INTERPRETER)
    return is_runtime and any(each.layer is Layer.LANGUAGE for each in stack)


def _is_own_function(frame: Function, stack: Stack) -> bool:
    return is_telling(frame) and is_own_code(frame) and not is_under_language(frame, stack)


def _is_library_code(frame: Function, stack: Stack) -> bool:
    """Such as qsort or memcpy; but not the wrapper of a system call."""
    return is_telling(frame) and not stack[0].binary.is_kernel and frame.binary.name != "[vdso]"


def _is_kernel_thread_code(frame: Function, stack: Stack) -> bool:
    is_scheduler = traits_of(frame).is_plumbing or "schedule" in frame.name
    return is_telling(frame) and stack[-1].binary.is_kernel and not is_scheduler
