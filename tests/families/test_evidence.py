"""What the disk's, the memory's and the interrupts' events add to a finding."""

import gzip
import json

import pytest

from perf_tui.analysis.selection import Selection
from perf_tui.api import Detail, LoadOptions, Opening
from perf_tui.symbols.sightings import MEMORY_CGROUP, Sighting, Sightings
from scenes import DISK, START, Scene
from support import run
from writer import MS

BLOCK = tuple(f"block_rq_{step}" for step in ("insert", "issue", "complete"))
RECLAIM = ("mm_vmscan_memcg_reclaim_begin", "mm_vmscan_memcg_reclaim_end")
INTERRUPTS = ("irq_handler_entry", "irq_handler_exit", "softirq_entry", "softirq_exit")
FSYNC = "io_schedule ext4_sync_file __x64_sys_fsync | fsync | commit"
FAULT = "io_schedule filemap_fault do_user_addr_fault | | scan"
SDA = 8 << 20


def request(thread, device, sector, sectors, *times):
    for name, time in zip(BLOCK, times, strict=True):
        thread.hits(name, sector, device, sectors, at=time)


def busy_disk(folder, with_events=True):
    scene = Scene(folder, more=BLOCK * with_events)
    victim = scene.thread("committer").ticks_until(100).runs(1)
    backup, elsewhere = scene.thread("backup").runs(450), scene.thread("elsewhere").runs(450)
    if with_events:
        request(victim, SDA, 8, 8, 100.9, 341, 400.95)
        request(elsewhere, SDA + 16, 8, 1 << 20, 90, 91, 400.99)
        for number in range(10):
            request(backup, SDA, (1 + number) << 20, 8192, 90, 91 + 24 * number, 115 + 24 * number)
    victim.waits(300, FSYNC, DISK, "D", argument=7).ticks_until(500)
    return scene


def test_a_disk_finding_names_the_device_its_queue_and_who_filled_it(tmp_path):
    finding = busy_disk(tmp_path).finding()
    disk = finding["disk"]
    assert (disk["device"], *(round(disk[n] / MS) for n in ("queued_ns", "served_ns"))) == (
        "8:0",
        240,
        60,
    )
    assert [(each["comm"], each["bytes"]) for each in disk["others"]] == [("backup", 40 << 20)]
    for words in ("in fsync from commit", "240.0 ms in the queue", "backup sent 40 MiB"):
        assert words in finding["verdict"]
    assert "backup" in finding["advice"]


def test_without_block_events_it_says_how_to_record_them(tmp_path):
    finding = busy_disk(tmp_path, with_events=False).finding()
    assert finding["disk"] is None and "--with disk" in finding["notes"][0]


def with_sightings(scene, *sightings):
    """As `record` leaves them in the pack."""
    path, _, kallsyms = scene.save()
    timed = (
        each._replace(first=(START + each.first) * MS, last=(START + each.last) * MS)
        for each in sightings
    )
    opening = Opening(str(path), LoadOptions(Detail.RECORDS))
    opening.wait(None, kallsyms, Sightings(timed)).select(Selection()).write_pack(path)
    return path.with_name("perf.data.symbols")


@pytest.mark.parametrize(
    ("seen", "name"),
    [
        ([(0, 500, "/db/wal")], "/db/wal"),
        ([(0, 50, "/etc/hosts"), (200, 200, "/db/wal"), (450, 500, "/db/next")], "/db/wal"),
        ([(0, 50, "/etc/hosts"), (450, 500, "/db/next")], None),
        ([(0, 200, "/db/wal"), (300, 500, "/db/next")], None),
    ],
)
def test_a_descriptor_has_the_name_that_it_was_seen_with_during_the_wait(tmp_path, seen, name):
    scene = busy_disk(tmp_path)
    with_sightings(scene, *(Sighting(100, 7, *each) for each in seen))
    finding = scene.finding()
    assert finding["waited_on"] == name
    assert (f"in fsync on {name} from commit" in finding["verdict"]) == bool(name)


def test_a_pack_keeps_only_the_descriptors_in_use_and_keeps_those_when_written_again(tmp_path):
    scene = busy_disk(tmp_path)
    pack = with_sightings(
        scene, Sighting(100, 7, 0, 500, "/db/wal"), Sighting(100, 8, 0, 500, "/secret")
    )
    assert run("pack", *scene.arguments).status == 0
    assert [each[-1] for each in json.loads(gzip.decompress(pack.read_bytes()))["sightings"]] == [
        "/db/wal"
    ]


def thrashing(folder, with_events, limited=2):
    scene = Scene(folder, cgroups=True, more=RECLAIM * with_events)
    victim = scene.thread("query").ticks_until(100)
    scene.writer.cgroup(2, "/db.slice")
    scene.writer.cgroup(3, "/db.slice/query.scope", victim.tid)
    for _ in range(30):
        if with_events:
            victim.hits(RECLAIM[0], limited).hits(RECLAIM[1], limited, at=victim.now + 1.9)
        victim.runs(2, "shrink_node try_to_free_mem_cgroup_pages do_user_addr_fault | | scan")
        victim.waits(8, FAULT, DISK, "D")
    victim.ticks_until(500)
    return scene


@pytest.mark.parametrize(
    ("with_events", "reclaim", "cgroup"),
    [(False, 60, "/db.slice/query.scope"), (True, 57, "/db.slice")],
)
def test_a_memory_finding_tells_faults_from_reclaim_and_names_the_limit(
    tmp_path, with_events, reclaim, cgroup
):
    finding = thrashing(tmp_path, with_events).finding()
    memory = finding["memory"]
    assert (memory["major_faults"], round(memory["fault_ns"] / MS)) == (30, 240)
    assert memory["reclaim_ns"] == pytest.approx(reclaim * MS, rel=0.03)
    assert f"the cgroup {cgroup} was at its memory limit" in finding["verdict"]
    assert (
        ("about" in finding["verdict"])
        == ("--with memory" in str(finding["notes"]))
        == (not with_events)
    )


def test_under_cgroup_v1_the_limit_is_that_which_proc_showed(tmp_path):
    scene = thrashing(tmp_path, True)
    with_sightings(scene, Sighting(100, MEMORY_CGROUP, 0, 500, "/docker/3f2a"))
    assert scene.finding()["memory"]["cgroup"] == "/docker/3f2a"


def test_a_fault_without_reclaim_is_laid_to_no_limit(tmp_path):
    scene = Scene(tmp_path)
    scene.thread("query").ticks_until(100).runs(1).waits(300, FAULT, DISK, "D").ticks_until(500)
    finding = scene.finding()
    assert not finding["memory"]["at_limit"] and "limit" not in finding["verdict"]


@pytest.mark.parametrize(("is_raised_by_irq", "cause"), [(True, "interrupts"), (False, "busy")])
def test_handlers_are_named_but_a_threads_own_softirqs_are_its_work(
    tmp_path, is_raised_by_irq, cause
):
    scene = Scene(tmp_path, more=INTERRUPTS)
    victim = scene.thread("game").ticks_until(100)
    for _ in range(30):
        if is_raised_by_irq:
            victim.hits("irq_handler_entry", 40, b"eth0").hits(
                "irq_handler_exit", 40, 1, at=victim.now + 0.99
            )
        victim.hits("softirq_entry", 3, at=victim.now + 1).hits(
            "softirq_exit", 3, at=victim.now + 9
        )
        victim.runs(10, "| | draw")
    finding = victim.ticks_until(500).scene.finding()
    assert finding["cause"] == cause
    assert ("above all the NET_RX softirq" in finding["verdict"]) == is_raised_by_irq
