"""Fits the BPF program to what this kernel has, and loads it."""

import os
import struct
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from perf_tui.recorder.bpf import libbpf
from perf_tui.recorder.bpf.libbpf import KernelTypes, Unavailable
from perf_tui.recorder.bpf.rings import QUEUES, TransferQueues, queue_rows

_NEEDED = ("sched_switch", "sched_waking", "sched_wakeup_new", "sched_migrate_task")
_OF_SOCKETS = ("sk_data_ready", "sock_recv_length", "sock_send_length")
_IN_PLACE_OF_SOCKETS = ("tcp_probe", "inet_sock_set_state")
_OF_SCHEDULER = (*_NEEDED, "signal_generate", "sched_process_exec")
_ITERATOR = "iter/task"
_OWN_STACK_NS, _OWN_STACKS_A_SECOND = 1_000_000, 16_000  # for one CPU, and for all
_PREEMPT_COUNT_IN_PCPU_HOT = 8
# A kernel that counts the disabling of interrupts there has moved the hardirq's bits up.
_HARDIRQ_BITS, _MOVED_HARDIRQ_BITS = 0x7FFF_0000, 0x7F00_0000
_CPU_STATE = struct.Struct("QQ296x")  # `struct cpu`: its lost records, and since when


class Settings(NamedTuple):
    """As in records.h."""

    first_id: int
    cpus: int
    with_stacks: bool
    has_state_argument: bool
    has_exit_tracepoint: bool
    has_socket_tracepoints: bool
    wakeup_bytes: int
    queue_rows: int
    own_stack_ns: int
    preempt_count_from_rq: int
    hardirq_mask: int
    delayed_ack_timer: int


class Program:
    """Until `turn` is called, it is attached but records nothing."""

    def __init__(
        self,
        first_id: int,
        cpus: list[int],
        is_light: bool,
        ring_bytes: int,
        delayed_ack_timer: int,
    ) -> None:
        code = Path(__file__).with_name(f"{os.uname().machine}.o").read_bytes()
        with closing(KernelTypes()) as kernel:
            self._object = libbpf.Object(code)
            names = (section.partition("/")[2] for section in self._object.sections)
            arguments = {name: kernel.tracepoint_arguments(name) for name in names}
            has_moved_bits = kernel.per_cpu_offset("local_interrupt_disable_state") is not None
            settings = Settings(
                first_id,
                len(cpus),
                with_stacks=not is_light,
                has_state_argument=arguments["sched_switch"] > 3,
                has_exit_tracepoint=bool(arguments["sched_exit_tp"]),
                has_socket_tracepoints=all(map(arguments.get, _OF_SOCKETS)),
                wakeup_bytes=ring_bytes // 4,
                queue_rows=1 if is_light else queue_rows(ring_bytes),
                own_stack_ns=max(_OWN_STACK_NS, len(cpus) * 10**9 // _OWN_STACKS_A_SECOND),
                preempt_count_from_rq=_preempt_count_from_rq(kernel),
                hardirq_mask=_MOVED_HARDIRQ_BITS if has_moved_bits else _HARDIRQ_BITS,
                delayed_ack_timer=delayed_ack_timer,
            )
        self._choose_programs(arguments, settings)
        for name in ("rings", "copies", "chains"):
            self._object.resize(name, libbpf.possible_cpus())
        count = QUEUES * (max(cpus) + 1)
        self._object.resize("queues", count)
        self._object.resize("transfers", count * settings.queue_rows)
        self._object.load(struct.pack(f"{len(settings)}Q", *(n % (1 << 64) for n in settings)))
        self._iterator: int | None = None
        descriptors = map(self._object.descriptor, ("queues", "transfers"))
        self.transfers = TransferQueues(*descriptors, count=count, rows=settings.queue_rows)

    def _choose_programs(self, arguments: Mapping[str, int], settings: Settings) -> None:
        if lacking := [name for name in _NEEDED if not arguments[name]]:
            raise Unavailable(f"this kernel's BTF lacks {lacking[0]}")
        wanted = {name for name, count in arguments.items() if count}
        wanted -= set(_IN_PLACE_OF_SOCKETS if settings.has_socket_tracepoints else _OF_SOCKETS)
        if settings.has_socket_tracepoints and settings.has_exit_tracepoint:
            wanted.discard("sys_exit")
        if not settings.delayed_ack_timer:
            wanted.discard("timer_expire_entry")
        if not settings.with_stacks:
            wanted &= set(_OF_SCHEDULER)
        for section in self._object.sections:
            is_kept = settings.with_stacks if section == _ITERATOR else section[7:] in wanted
            if not is_kept:
                self._object.leave_out(section)

    def connect(self, name: str, descriptors: Mapping[int, int]) -> None:
        """Gives a map its ring or its perf event for each CPU. The kernel pauses for each ring."""
        own = self._object.descriptor(name)
        with ThreadPoolExecutor(len(descriptors)) as pool:
            values = [struct.pack("I", each) for each in descriptors.values()]
            list(pool.map(libbpf.put, [own] * len(values), descriptors, values))

    def attach(self) -> None:
        for section in self._object.sections:
            link = self._object.attach(section)
            self._iterator = link if section == _ITERATOR else self._iterator

    def turn(self, is_on: bool, workload: int, piece: int) -> None:
        """With another `piece`, it describes each socket again."""
        libbpf.put(self._object.descriptor(".bss"), 0, struct.pack("3Q", is_on, workload, piece))

    def sleepers(self) -> bytes:
        return b"" if self._iterator is None else libbpf.iterate(self._iterator)

    def untold_losses(self) -> list[tuple[int, int, int]]:
        """Each CPU that has one, how many records it has lost, and since when."""
        size = libbpf.possible_cpus() * _CPU_STATE.size
        states = _CPU_STATE.iter_unpack(libbpf.get(self._object.descriptor("cpus"), 0, size))
        return [(cpu, lost, since) for cpu, (lost, since) in enumerate(states) if lost]

    def close(self) -> None:
        self._object.close()


def _preempt_count_from_rq(kernel: KernelTypes) -> int:
    """Few kernels give BPF that variable's address, but BTF has its distance from another's."""
    if os.uname().machine != "x86_64":
        return 0
    queue, own = kernel.per_cpu_offset("runqueues"), kernel.per_cpu_offset("__preempt_count")
    if own is None and (hot := kernel.per_cpu_offset("pcpu_hot")) is not None:
        own = hot + _PREEMPT_COUNT_IN_PCPU_HOT
    if queue is None or own is None:
        raise Unavailable("this kernel's BTF lacks its per-CPU variables")
    return own - queue
