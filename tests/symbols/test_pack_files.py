"""No recording takes another's pack, and each finds its own."""

import gzip
import json
import os
import shutil

import pytest

from code_support import BASE, PID, TEXT, elf_file, functions, own_cache, put, sampled, sampler  # noqa: F401
from perf_tui.packing import write_provisional_pack
from perf_tui.sources import files
from support import SHOP, result, run
from writer import MS, Writer


def packed(folder, function, samples=1):
    """All of these have one host, kernel and set of event ids, as after a reboot."""
    program = put(folder / "app", elf_file([(function, TEXT, 0x10)]))
    path = sampled(folder, sampler(program), [BASE + TEXT] * samples)
    assert run("pack", path).status == 0
    program.unlink()
    return path


def edit(pack, change):
    document = json.loads(gzip.decompress(pack.read_bytes()))
    change(document)
    pack.write_bytes(gzip.compress(json.dumps(document).encode()))


def compress(path):
    copy = put(path.with_name(path.name + ".gz"), gzip.compress(path.read_bytes()))
    path.unlink()
    return copy


@pytest.fixture(params=["with an id", "as released"])
def shop(request, tmp_path):
    path = tmp_path / "perf.data"
    for suffix in ("", ".symbols"):
        shutil.copy(f"{SHOP}{suffix}", f"{path}{suffix}")
    assert b'"id"' not in gzip.decompress(path.with_name("perf.data.symbols").read_bytes())
    if request.param == "with an id":
        assert run("pack", path).status == 0
    return path


def test_a_compressed_recording_keeps_its_names_when_another_takes_its_name(shop):
    names, first = functions(shop), compress(shop)
    second = packed(shop.parent, "second")
    assert (functions(first), functions(second)) == (names, {"second"})
    assert {each.name for each in shop.parent.glob("*.symbols")} == {
        "perf.data.gz.symbols",
        "perf.data.symbols",
    }


def test_a_pack_that_was_compressed_along_with_its_recording_is_found(shop):
    names = functions(shop)
    compress(shop.with_name("perf.data.symbols"))
    assert functions(compress(shop)) == names


def test_a_renamed_recording_uses_its_pack_or_points_to_it(shop):
    names, renamed = functions(shop), shop.rename(shop.with_name("bug.data"))
    hint = "If perf.data.symbols is this recording's pack, rename it to bug.data.symbols."
    assert (functions(renamed) == names) != (hint in result("report", renamed)["hints"])


def test_a_pack_that_cannot_be_read_is_called_so(shop, monkeypatch):
    def denied(path, flags, real=files.open_descriptor):
        if path.suffix == ".symbols":
            raise PermissionError(13, "Permission denied")
        return real(path, flags)

    monkeypatch.setattr(files, "open_descriptor", denied)
    assert all("Permission denied" in run(command, shop).err for command in ("report", "pack"))


def test_a_renamed_recording_finds_its_pack_among_those_of_its_like(tmp_path):
    for number, name in enumerate(["first", "second", "third"], 1):
        packed(tmp_path, name, samples=number).rename(tmp_path / name)
    for name in ("first", "second", "third"):
        assert functions(tmp_path / name) == {name}


@pytest.mark.parametrize("output", ["perf.data.gz", "perf.data"])
def test_a_cut_of_the_same_run_takes_no_pack(shop, output):
    names, kept = functions(shop), shop if output == "perf.data.gz" else compress(shop)
    told = result("cut", SHOP, "--comm", "audio", "--finding", 1, "-o", shop.with_name(output))
    assert functions(kept) == names and os.path.exists(told["pack"])
    assert "rebuild_index" in functions(told["path"]) and "update_ledger" in names


def test_a_cut_that_is_made_again_has_its_pack_in_the_usual_place(tmp_path):
    for finding in (1, 2):
        told = result("cut", SHOP, "--finding", finding, "-o", tmp_path / "cut.data")
        assert told["pack"] == f"{told['path']}.symbols"
        assert result("diagnose", told["path"])["findings"][0]["culprit"]["function"]
        os.unlink(told["path"])


def test_packing_a_torn_copy_loses_no_name(shop):
    names, whole = functions(shop), shop.read_bytes()
    before = (pack := shop.with_name("perf.data.symbols")).read_bytes()
    shop.write_bytes(whole[:200_000])
    outcome = run("pack", shop)
    assert "Only a part" in outcome.err or "perf.data.1.symbols" in outcome.out
    shop.write_bytes(whole)
    assert functions(shop) == names and pack.read_bytes() == before


def test_packing_a_pipe_that_lacks_its_end_loses_no_name(tmp_path):
    program = put(tmp_path / "app", elf_file([("early", TEXT, 0x10), ("late", TEXT + 0x10, 0x10)]))
    writer = sampler(program)
    writer.sample(0, MS, PID, ip=BASE + TEXT)
    part = writer.pipe()
    writer.sample(0, 2 * MS, PID, ip=BASE + TEXT + 0x10)
    path = put(tmp_path / "perf.data", writer.pipe())
    assert run("pack", path).status == 0
    program.unlink()
    assert run("pack", put(path, part)).status == 0
    assert functions(put(path, writer.pipe())) == {"early", "late"}


def test_a_recording_made_alike_after_a_reboot_does_not_use_the_earlier_ones_pack(tmp_path):
    packed(tmp_path, "first")
    path = sampled(tmp_path, sampler(tmp_path / "app"), [BASE + TEXT] * 2)
    assert functions(path) == set() and "another recording" in run("report", path).err


def test_a_newer_versions_pack_stays_where_it_is(tmp_path):
    packed(tmp_path, "old")
    edit(pack := tmp_path / "perf.data.symbols", lambda document: document.update(version=3))
    before = pack.read_bytes()
    for _ in range(2):
        assert functions(packed(tmp_path, "new")) == {"new"} and pack.read_bytes() == before
    assert len(list(tmp_path.glob("*.symbols"))) == 2


def test_a_damaged_pack_is_set_aside(tmp_path):
    packed(tmp_path, "old")
    edit(pack := tmp_path / "perf.data.symbols", lambda document: document.update(binaries=5))
    before = pack.read_bytes()
    assert functions(packed(tmp_path, "new")) == {"new"}
    assert (tmp_path / "perf.data.1.symbols").read_bytes() == before


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_provisional_pack_has_a_whole_map_until_the_recording_is_packed(tmp_path, is_finished):
    writer = Writer(())
    writer.event()
    writer.comm(5, "node")
    writer.mmap(5, 0x1000, 0x1000, 0, "//anon")
    writer.sample(0, MS, 5, ip=0x1000)
    path = writer.save(tmp_path / "perf.data", finished=is_finished)
    write_provisional_pack(path, (), {5: "1000 10 used\n1010 10 unused\n"})
    pack = writer.save(path).with_name("perf.data.symbols")
    assert functions(path) == {"used"} and b"unused" in gzip.decompress(pack.read_bytes())
    assert run("pack", path).status == 0
    assert functions(path) == {"used"} and b"unused" not in gzip.decompress(pack.read_bytes())
    put(tmp_path / "root/tmp/perf-5.map", "1000 10 of_a_later_process\n")
    assert functions(path, "--symfs", tmp_path / "root") == {"used"}
