"""Recordings as people bring them."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

import perf_tui
from loading.test_live import turns
from support import PERF_TUI, SAMPLES, browse, result, run, threads

SOURCE = SAMPLES / "nginx-node.data"
RECORDING, PACK = SOURCE.read_bytes(), Path(f"{SOURCE}.symbols").read_bytes()


def zipped(files):
    with zipfile.ZipFile(made := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return made.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return made.getvalue()


def endless_tar():
    (entry := tarfile.TarInfo("huge")).size = 1 << 55
    return entry.tobuf(tarfile.GNU_FORMAT) + bytes(9999)


ARCHIVES = {
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda files: gzip.compress(tarred(files), 1),
    "tar.bz2": lambda files: bz2.compress(tarred(files), 1),
    "tar.xz": lambda files: lzma.compress(tarred(files), preset=0),
    "tar.zip": lambda files: zipped({"artifact.tar": tarred(files)}),
    "zip.tar": lambda files: tarred({"inner.zip": zipped(files)}),
}
CLUTTER = {
    "README": b"hello",
    "__MACOSX/run/._perf.data": b"\0\5\x16\7",
    "run/torn.log.gz": gzip.compress(os.urandom(999))[:300],
    "run/perf.data.old": turns(0, 3).file(),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def verdict(path):
    return result("diagnose", path)["findings"][0]["verdict"]


@pytest.mark.parametrize("kind", ARCHIVES)
def test_a_recording_opens_from_an_archive_with_its_pack(kind, tmp_path):
    files = CLUTTER | {"run/perf.data": RECORDING, "run/perf.data.symbols": PACK}
    path = saved(tmp_path, f"run.{kind}", ARCHIVES[kind](files))
    assert verdict(path) == verdict(SOURCE) and threads(path) == threads(SOURCE)
    assert result("info", path)["complete"] and os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("perf.data.bz2", bz2.compress(RECORDING, 1)),
        ("run.zip", zipped({"perf.data": RECORDING})),
        ("run.tar", tarred({"perf.data.gz": gzip.compress(RECORDING, 1)})),
    ],
    ids=["bzip2", "zip", "tar"],
)
def test_a_pack_may_lie_beside_the_archive(name, content, tmp_path):
    saved(tmp_path, "perf.data.symbols", PACK)
    assert verdict(saved(tmp_path, name, content)) == verdict(SOURCE)


def test_copies_of_one_recording_count_as_one_and_its_pack_may_be_compressed(tmp_path):
    files = {"perf.data": RECORDING, "perf.data.gz": gzip.compress(RECORDING, 1)}
    files |= {"latest": RECORDING, "perf.data.symbols.gz": gzip.compress(PACK)}
    assert verdict(saved(tmp_path, "run.zip", zipped(files))) == verdict(SOURCE)


def test_an_archive_opens_through_every_door(tmp_path):
    content = ARCHIVES["tar.gz"]({"a.data.symbols": PACK, "a.data": RECORDING})
    path, expected = saved(tmp_path, "run.tgz", content), verdict(SOURCE)
    piped = subprocess.check_output([*PERF_TUI, "diagnose", "-", "--json"], input=content)
    assert json.loads(piped)["findings"][0]["verdict"] == expected
    assert perf_tui.open(path).findings()["verdict"][0] == expected
    assert result("cut", path, "--finding", 1, "-o", tmp_path / "cut")["verdict"] == expected

    async def script(browser):
        await browser.until(lambda: "renderInvoice" in browser.text())

    browse(script, path)


def test_a_threads_folder_in_an_archive_has_all_its_parts(tmp_path):
    parts = {"data.0": b"".join(turns(0, 5).records), "data.1": b"".join(turns(5, 9).records)}
    parts["data"] = turns(0, 0).file()
    (tmp_path / "run").mkdir()
    for name, content in parts.items():
        saved(tmp_path / "run", name, content)
    path = saved(tmp_path, "run.tar", tarred({f"run/{name}": each for name, each in parts.items()}))
    assert threads(path) == threads(tmp_path / "run")
    assert result("info", path)["sample_records"] == 18


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            zipped({"a.data": RECORDING, "b.data": turns(0, 3).file()}),
            "2 recordings (a.data, b.data)",
        ),
        (zipped({"perf.data.symbols": PACK}), "no perf.data recording"),
        (zipped({"perf.data": b"version https://git-lfs.github.com/spec/v1\n"}), "Git LFS"),
        (tarred({"perf.data": RECORDING})[:1500], "tar archive is damaged"),
        (zipped({}), "no perf.data recording"),
        (bz2.compress(tarred({"usr/bin/app/5e1d/elf": b"\x7fELF"})), "perf archive"),
        (zipped({"perf.data": RECORDING})[:9999], "zip archive is damaged"),
        (bz2.compress(tarred({"zeros": bytes(70 << 20)}), 1), "expands past the limit"),
        # The newest tarfile notices the end itself.
        (endless_tar(), "expands past the limit|unexpected end of data"),
    ],
    ids=[
        "several",
        "a pack alone",
        "a pointer",
        "torn early",
        "empty",
        "binaries",
        "torn",
        "bomb",
        "endless",
    ],
)
def test_an_archive_that_cannot_be_opened_gets_one_line(content, said, tmp_path):
    status, out, err = run("latency", saved(tmp_path, "archive", content))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert any(each in err for each in said.split("|"))


@pytest.mark.parametrize("damage", [lambda raw: raw[:-3000], lambda raw: raw[:-8] + bytes(8)])
def test_a_torn_archive_or_a_wrong_checksum_is_a_partial_recording(damage, tmp_path):
    path = saved(tmp_path, "run.tgz", damage(ARCHIVES["tar.gz"]({"perf.data": RECORDING})))
    info = result("info", path)
    assert info["sample_records"] and not info["complete"] and "damaged" in info["hints"][0]


def test_damage_to_another_member_spares_the_recording(tmp_path):
    files = {"notes": b"secret", "perf.data": RECORDING, "log": os.urandom(500_000)}
    locked = bytearray(zipped(files))
    locked[locked.rindex(b"notes") - 38] |= 1  # its flag for encryption, in the index
    torn = saved(tmp_path, "run.tar", tarred(files)[:-200_000])
    for path in (saved(tmp_path, "run.zip", locked), torn):
        assert result("info", path)["complete"] and threads(path) == threads(SOURCE)
    assert "After the recording, the tar archive is damaged" in run("info", torn).err


@pytest.mark.parametrize("is_pipe", [False, True])
def test_a_programs_output_in_a_recording_is_named_as_the_cause(is_pipe, tmp_path):
    writer = turns(0, 20)
    writer.records.insert(10, "Listening on :80 ✓\n".encode())
    path = saved(tmp_path, "perf.data", writer.pipe() if is_pipe else writer.file())
    for text in (result("info", path)["hints"][0], " ".join(run("diagnose", path).out.split())):
        assert "Listening on :80" in text and "`perf record PROGRAM > perf.data`" in text
