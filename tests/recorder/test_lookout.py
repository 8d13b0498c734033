"""What the recorder reads from /proc, and the events that `--with` adds."""

import os
import socket
import time
from pathlib import Path

import pytest

from perf_tui.recorder import extras, plans
from perf_tui.recorder.lookout import Lookout
from perf_tui.symbols.sightings import MEMORY_CGROUP

PID = os.getpid()


def seen(lookout, descriptor):
    return [each.text for each in lookout.sightings if each[:2] == (PID, descriptor)]


def test_files_and_sockets_have_their_names_and_pipes_have_none(tmp_path):
    lookout, ends = Lookout(), os.pipe()
    with (
        open(tmp_path / "wal\n\x1b", "w") as file,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket() as client,
        socket.socket(socket.AF_UNIX) as local,
    ):
        lookout.look([PID])
        client.connect(server.getsockname())
        local.bind(str(tmp_path / "s"))
        lookout.look([PID, 2**22 + 1])
        listening = f"127.0.0.1:{server.getsockname()[1]}"
        assert seen(lookout, file.fileno()) == [file.name]
        assert seen(lookout, server.fileno()) == [f"TCP {listening}"]
        assert seen(lookout, client.fileno()) == [
            f"TCP 127.0.0.1:{client.getsockname()[1]}→{listening}"
        ]
        (fresh := Lookout()).look([PID])
        assert seen(fresh, local.fileno()) == [f"unix socket {tmp_path}/s"]
    assert seen(lookout, ends[0]) == [] and seen(lookout, MEMORY_CGROUP)[0].startswith("/")
    list(map(os.close, ends))


def test_a_descriptor_that_was_closed_meanwhile_is_not_known_for_that_time(tmp_path):
    lookout = Lookout()
    with open(tmp_path / "log", "w") as file:
        number = file.fileno()
        lookout.look([PID])
    lookout.look([PID])
    between = time.monotonic_ns()
    with open(tmp_path / "log", "w") as file:
        lookout.look([PID])
        assert file.fileno() == number
    assert lookout.sightings.during(PID, number, between, between) is None
    assert lookout.sightings.during(PID, number, between, time.monotonic_ns()) == file.name


@pytest.fixture
def tracefs(tmp_path, monkeypatch):
    for name in ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit", "lock/contention_begin"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "format").write_text(f"name: {Path(name).name}\nID: 1\nformat:\n")
    monkeypatch.setattr(extras, "_events_folder", lambda: tmp_path)


def test_with_adds_the_events_that_the_kernel_has_and_leaves_the_recorder_out(tracefs):
    families = ("syscalls", "locks", "disk", "locks")
    options = " ".join(next(plans.plans(plans.Request(Path("x"), families=families))).options)
    assert options.count("lock:contention_begin/call-graph=fp/") == 1 and "block:" not in options
    assert '-e raw_syscalls:sys_exit --filter comm != "perf-tui" --exclude-perf' in options
    assert extras.left_out_text(families, True).endswith("lacks their events: disk.")
    assert "need tracepoints" in extras.left_out_text(families, False)


@pytest.mark.parametrize(("flight", "kind"), [(False, "dwarf"), (True, "fp")])
def test_perf_copies_stacks_only_into_a_pipe_and_always_takes_the_first_argument(flight, kind):
    options = next(plans.plans(plans.Request(Path("x"), flight=flight))).options
    assert all(f"call-graph={kind}" in word for word in options if "call-graph" in word)
    assert options[-1] == ("x" if flight else "-")
    assert f"--user-regs={plans.REGISTERS.argument_name}" in " ".join(options)
