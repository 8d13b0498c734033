import gzip
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import pytest

from code_support import (
    BASE,
    TEXT,
    binary,
    elf_file,
    functions,
    own_cache,  # noqa: F401
    put,
    sampled,
    sampler,
)
from support import DATA, SAMPLES, SHOP, result, run

SYMBOLS = [("used", TEXT, 0x10), ("unused", TEXT + 0x20, 0x10)]


def packed(folder, table=".symtab"):
    program = put(folder / "app", elf_file(SYMBOLS, table=table))
    path = sampled(folder, sampler(program), [BASE + TEXT])
    before = path.read_bytes()
    assert run("pack", path).status == 0
    assert path.read_bytes() == before
    program.unlink()
    return path, folder / "perf.data.symbols"


def test_the_samples_have_names_without_their_programs():
    assert "rebuild_index" in functions(SHOP)
    for pack in SAMPLES.glob("*.symbols"):
        binaries = result("info", pack.with_suffix(""))["binaries"]
        assert str(pack) in {each["symbols_from"] for each in binaries}


def test_a_pack_of_version_1_opens_whole_and_can_be_written_again(tmp_path):
    path = Path(shutil.copy(SAMPLES / "sleeper.data", tmp_path))
    pack = Path(shutil.copy(DATA / "sleeper.version-1.symbols", f"{path}.symbols"))
    old, names = json.loads(gzip.decompress(pack.read_bytes())), functions(path)
    assert old["version"] == 1 and "__x64_sys_clock_gettime" in names
    assert run("pack", path).status == 0
    new = json.loads(gzip.decompress(pack.read_bytes()))
    assert new["version"] == 2 and functions(path) == names
    assert all(
        new["binaries"][key]["symbols"] == own["symbols"] for key, own in old["binaries"].items()
    )


def test_a_pack_is_json_with_only_the_names_needed(tmp_path):
    path, pack = packed(tmp_path)
    assert functions(path) == {"used"}
    document = json.loads(gzip.decompress(pack.read_bytes()))
    assert (document["format"], document["version"]) == ("perf-tui symbols", 2)
    assert [entry["symbols"] for entry in document["binaries"].values()] == [[[TEXT, 16, "used"]]]


def test_packing_again_elsewhere_loses_nothing(tmp_path):
    path, pack = packed(tmp_path)
    before = pack.read_bytes()
    assert run("pack", path).status == 0
    assert pack.read_bytes() == before


def test_a_pack_wins_over_a_rebuilt_program(tmp_path):
    path, _ = packed(tmp_path)
    put(tmp_path / "app", elf_file([("wrong", TEXT, 0x10)], build_id=b"\xee" * 20))
    assert functions(path) == {"used"}


def test_a_stripped_binary_stays_known_as_one(tmp_path):
    path, _ = packed(tmp_path, ".dynsym")
    assert (functions(path), binary(path)["status"]) == ({"used"}, "stripped")


def test_a_stripped_binary_that_named_nothing_is_not_called_missing(tmp_path):
    program = put(tmp_path / "app", elf_file(SYMBOLS, table=".dynsym"))
    path = sampled(tmp_path, sampler(program), [BASE + TEXT + 0x18])
    assert run("pack", path).status == 0
    program.unlink()
    assert binary(path)["status"] == "stripped"


def test_a_compressed_recording_finds_its_pack(tmp_path):
    path, _ = packed(tmp_path)
    assert functions(put(tmp_path / "perf.data.gz", gzip.compress(path.read_bytes()))) == {"used"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 3}, "newer perf-tui"),
        ({"recording": "0"}, "another recording"),
        ({"binaries": {"x": {"symbols": [[-1, 1, "a"]], "rules": []}}}, "damaged"),
    ],
)
def test_an_unusable_pack_is_ignored_with_a_reason(tmp_path, change, complaint):
    path, pack = packed(tmp_path)
    document = json.loads(gzip.decompress(pack.read_bytes())) | change
    pack.write_bytes(gzip.compress(json.dumps(document).encode()))
    assert functions(path) == set()
    assert any(complaint in hint for hint in result("report", path)["hints"])


def test_a_link_in_the_packs_place_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "precious").write_text("mine")
    (tmp_path / "perf.data.symbols").symlink_to("precious")
    path, pack = packed(tmp_path)
    assert (tmp_path / "precious").read_text() == "mine" and not pack.is_symlink()
    assert functions(path) == {"used"}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_pack_has_the_readers_and_the_owner_of_its_recording(tmp_path, mode):
    path, pack = packed(tmp_path)
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 65534, 65534)
    assert run("pack", path).status == 0
    assert (pack.stat().st_mode & 0o777, pack.stat().st_uid) == (mode, path.stat().st_uid)


@pytest.mark.parametrize("filler", [b"[],", b"0,", b'"ab",', b" "])
def test_a_small_pack_cannot_take_much_memory(tmp_path, filler):
    path, pack = packed(tmp_path)
    pack.write_bytes(gzip.compress(b"[" + filler * (50_000_000 // len(filler)) + b"0]"))
    tracemalloc.start()
    try:
        hints, peak = result("report", path)["hints"], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert any("damaged" in hint for hint in hints) and peak < 100 << 20


def test_long_names_that_compress_well_are_no_bomb(tmp_path):
    name = "Table<" + "std::pair<unsigned long, std::allocator<char>>, " * 10
    symbols = [(f"{name}{n}>", TEXT + n, 1) for n in range(4000)]
    program = put(tmp_path / "app", elf_file(symbols))
    path = sampled(tmp_path, sampler(program), [BASE + TEXT + n for n in range(4000)])
    assert run("pack", path).status == 0
    program.unlink()
    assert functions(path) == {symbol[0] for symbol in symbols}


def test_a_users_own_file_is_not_packed_over(tmp_path):
    path, pack = packed(tmp_path)
    pack.write_text("mine")
    outcome = run("pack", path)
    assert (outcome.status, pack.read_text()) == (2, "mine") and "is no pack" in outcome.err


def test_the_names_of_a_part_do_not_replace_those_of_the_whole(tmp_path):
    path, pack = packed(tmp_path)
    before, outcome = pack.read_bytes(), run("pack", path, "--time", "0,0.000001")
    assert (outcome.status, pack.read_bytes()) == (2, before) and "Only a part" in outcome.err
