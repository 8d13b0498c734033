import pytest

from code_support import (
    BASE,
    PID,
    TEXT,
    elf_file,
    own_cache,  # noqa: F401
    put,
    sampler,
)
from perf_parsers.perf import abi
from support import DATA, SAMPLES, result, run
from writer import MS, Writer

SYMBOLS = [("caller", TEXT, 0x10), ("callee", TEXT + 0x10, 0x10)]
CALLER, CALLEE = BASE + TEXT, BASE + TEXT + 0x10


@pytest.mark.parametrize(
    "path", [SAMPLES / "branches.data", DATA / "made-branches-big-endian.data"]
)
def test_branch_types_in_both_byte_orders(path):
    found = result("branches", path)
    assert (found["branches"], found["mispredicted"]) == (51, 7)
    assert {row["type"]: row["count"] for row in found["types"]} == {
        **{"COND": 20, "CALL": 9, "RET": 8, "SYSCALL": 4},
        **{"ERET": 3, "IRQ": 5, "FAULT_DATA": 2},
    }


def test_branch_pairs_and_extended_flags(tmp_path):
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)), fields=abi.PERF_SAMPLE_BRANCH_STACK)
    writer.features[6] = writer.text("aarch64")
    entries = [
        *(CALLER, CALLEE, 1 | 10 << 4 | 4 << 20 | 1 << 24 | 1 << 30),
        *(CALLER + 4, CALLEE, 2 | 20 << 4 | 4 << 20 | 1 << 24 | 1 << 30),
        *(CALLEE, CALLER, 15 << 20 | 3 << 26 | 2 << 30),
    ]
    for time in (1 * MS, 9 * MS):
        writer.sample(0, time, PID, ip=CALLER, rest=writer.pack("10Q", 3, *entries))
    found = result("branches", writer.save(tmp_path / "perf.data"), "--time", "0,0.005")
    columns = ("from", "to", "count", "mispredicted", "mean_cycles")
    assert [tuple(row[key] for key in columns) for row in found["pairs"]] == [
        ("caller", "callee", 2, 1, 15),
        ("callee", "caller", 1, None, None),
    ]
    assert [row["type"] for row in found["types"]] == ["CALL", "ARM64_FIQ"]
    assert [row["speculation"] for row in found["speculation"]] == ["SPEC_WRONG_PATH", "N/A"]
    assert [row["privilege"] for row in found["privilege"]] == ["user", "kernel"]


@pytest.mark.parametrize("order", "<>")
def test_memory_levels_and_the_remote_share(tmp_path, order):
    fields = abi.PERF_SAMPLE_WEIGHT_STRUCT | abi.PERF_SAMPLE_DATA_SRC
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)), fields=fields, order=order)
    remote_load = 2 | 2 << 5 | 0x10 << 19 | 0x24 << 26 | 2 << 33 | 1 << 37 | 2 << 43
    local_store = 4 | 0xC << 5
    accesses = [(CALLER, 7 << 32 | 300, remote_load), *[(CALLEE, 0, local_store)] * 3]
    for time, (ip, weight, source) in enumerate(accesses, 1000):
        writer.sample(0, time, PID, ip=ip, rest=writer.pack("QQ", weight, source))
    found = result("mem", writer.save(tmp_path / "perf.data"))
    assert found["remote_percent"] == 25
    assert [(row["level"], row["stores"], row["mean_latency"]) for row in found["levels"]] == [
        ("L1 miss", 3, None),
        ("Remote node, same socket L2 hit", 0, 300),
    ]
    assert {row["symbol"]: row["remote"] for row in found["functions"]} == {
        "callee": 0,
        "caller": 1,
    }
    assert (found["snoops"][1]["snoop"], found["tlb"][1]["tlb"]) == ("HitM", "Walker miss")


@pytest.mark.parametrize(("command", "advice"), [("branches", "-j any"), ("mem", "perf mem")])
def test_without_the_data_the_command_to_record_it_is_given(command, advice):
    assert any(advice in hint for hint in result(command, DATA / "plain.data")["hints"])


@pytest.mark.parametrize(
    ("arch", "value", "is_noted"),
    [
        ("i686", 1 << 32 | 5, True),
        ("armv7l", 1 << 32 | 5, True),
        ("i686", 5, False),
        ("arm64", 1 << 32 | 5, False),
    ],
)
def test_sig_data_that_a_32_bit_handler_sees_truncated(tmp_path, arch, value, is_noted):
    writer = sampler(flags=(37,), sig_data=value)
    writer.features[6] = writer.text(arch)
    found = result("info", writer.save(tmp_path / "perf.data"))
    assert (found["events"][0]["sigtrap"], found["events"][0]["sig_data"]) == (True, value)
    assert any("truncated, as 0x5" in hint for hint in found["hints"]) == is_noted


def test_what_each_aux_buffer_covers(tmp_path):
    writer = Writer()

    def trace(time, offset, cpu, running, *, own_cpu, own_tid):
        writer.side(abi.PERF_RECORD_AUX, writer.pack("QQQ", offset, 64, 0), time, running, cpu)
        writer.record(
            abi.PERF_RECORD_AUXTRACE, writer.pack("QQQIii4x", 64, offset, 0, 0, own_tid, own_cpu)
        )
        writer.records.append(bytes(64))

    writer.switch(1 * MS, 0, 0, "R", 10)
    writer.switch(1 * MS, 1, 0, "R", 20)
    writer.switch(2 * MS, 0, 10, "S", 11)
    writer.switch(2 * MS, 1, 20, "S", 0)
    writer.switch(3 * MS, 2, 0, "R", 20)
    trace(4 * MS, 0, 0, 11, own_cpu=0, own_tid=-1)
    writer.switch(5 * MS, 0, 11, "S", 12)
    trace(6 * MS, 64, 0, 12, own_cpu=0, own_tid=-1)
    trace(7 * MS, 0, 2, 20, own_cpu=-1, own_tid=20)
    found = result("info", writer.save(tmp_path / "perf.data"))
    covered = [(b["cpus"], [t["tid"] for t in b["threads"]]) for b in found["aux_buffers"]]
    assert covered == [([0], [10, 11]), ([0], [11, 12]), ([1, 2], [20])]
    assert any("perf script --itrace" in hint for hint in found["hints"])


def test_the_level_below_l1_has_its_name(tmp_path):
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)), fields=abi.PERF_SAMPLE_DATA_SRC)
    writer.sample(0, 1000, PID, ip=CALLER, rest=writer.pack("Q", 2 | 2 << 5 | 7 << 33))
    path = writer.save(tmp_path / "perf.data")
    (row,) = result("mem", path)["levels"]
    assert row["level"] == "L0 hit"
    assert run("mem", path, "--csv", "--comm", "nosuch").out == ",".join(row) + "\n"
