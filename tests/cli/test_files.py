"""Every output appears whole or not at all, replaces only its own kind, and is private."""

import errno
import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from perf_tui import writing
from perf_tui.loading.piece_reader import PieceReader
from perf_tui.sources.files import ScratchError
from support import PERF_TUI, SAMPLES, SHOP, run
from writer import Writer

OUTPUTS = {
    **{
        kind: ["export", "--format", kind, "-o"] for kind in ("folded", "svg", "chrome", "perfetto")
    },
    "parquet": ["export", "--format", "parquet", "-o"],
    "html": ["diagnose", "--html"],
}
ALL = OUTPUTS | {"cut": ["cut", "--finding", "1", "--anonymize", "-o"]}
SINGLE = {kind: words for kind, words in ALL.items() if kind != "parquet"}
OTHER = SAMPLES / "nginx-node.data"


def each_of(commands):
    return pytest.mark.parametrize("words", commands.values(), ids=commands)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def shop(tmp_path):
    for suffix in ("", ".symbols"):
        shutil.copy(f"{SHOP}{suffix}", tmp_path)
    return tmp_path / SHOP.name


@pytest.fixture(params=["nameless drafts", "named drafts"])
def any_file_system(request, monkeypatch):
    def as_on_nfs(path, flags, real=writing.open_descriptor):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return real(path, flags)

    if request.param == "named drafts":
        monkeypatch.setattr(writing, "open_descriptor", as_on_nfs)


@each_of(OUTPUTS)
def test_an_earlier_output_is_replaced(words, tmp_path, any_file_system):
    assert run(*words, tmp_path / "out", OTHER).status == 0
    before = contents(tmp_path)
    assert run(*words, tmp_path / "out", SHOP).status == 0
    assert before != contents(tmp_path) and os.listdir(tmp_path) == ["out"]


@each_of(ALL)
def test_a_full_disk_leaves_what_was_there(words, tmp_path):
    if words[0] != "cut":
        assert run(*words, tmp_path / "out", OTHER).status == 0
    before = contents(tmp_path)
    done = subprocess.run(
        [*PERF_TUI, *words, tmp_path / "out", SHOP],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "too large" in done.stderr
    assert contents(tmp_path) == before and "/proc/" not in done.stderr


@each_of(ALL)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_draft(words, ending, tmp_path):
    """It comes when all is written, and nothing has its name yet."""
    script = (
        "import os, time; from perf_tui.cli import run_and_exit;"
        f"os.fsync = lambda _: (os.kill(os.getpid(), {ending:d}), time.sleep(30)); run_and_exit()"
    )
    command = [sys.executable, "-c", script, *words, tmp_path / "out", SHOP]
    environment = os.environ | {"TMPDIR": str(tmp_path)} if ending == signal.SIGTERM else None
    done = subprocess.run(command, capture_output=True, env=environment)
    assert done.returncode in (128 + ending, -ending) and not done.stderr
    is_folder_left = ending == signal.SIGKILL and "parquet" in words
    assert (
        contents(tmp_path) == {tmp_path / "out": False}
        if is_folder_left
        else not contents(tmp_path)
    )


def test_a_signal_does_not_part_a_cut_from_its_pack(tmp_path, monkeypatch):
    def place(self, path, real=writing.Draft.place):
        real(self, path)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(writing.Draft, "place", place)
    assert run("cut", SHOP, "-o", tmp_path / "out").status == 128 + signal.SIGINT
    assert sorted(os.listdir(tmp_path)) == ["out", "out.symbols"]


def test_of_two_cuts_to_one_name_only_one_succeeds(tmp_path, monkeypatch, any_file_system):
    def finish(self, access, real=writing.Draft.finish):
        monkeypatch.setattr(writing.Draft, "finish", real)
        assert run("cut", OTHER, "-o", tmp_path / "out").status == 0
        real(self, access)

    monkeypatch.setattr(writing.Draft, "finish", finish)
    assert run(*ALL["cut"], tmp_path / "out", SHOP).status == 2
    assert sorted(os.listdir(tmp_path)) == ["out", "out.symbols"]
    assert "renderInvoice" in run("diagnose", tmp_path / "out").out


@each_of(SINGLE)
@pytest.mark.parametrize(
    "content",
    [
        b"my notes\n",
        b"ffffffff81000000 T _text\n",
        b"a;b 1\nand a remark of mine\n",
        b"bob;rent 1200\nalice;rent 900\n",
        b'<!doctype html>\n<html lang="en">mine',
        b'{"traceEvents": []}',
        gzip.compress(Writer().file(), mtime=0),
    ],
    ids=["notes", "kallsyms", "edited", "ledger", "page", "trace", "compressed"],
)
def test_no_other_file_is_replaced(words, content, tmp_path):
    (tmp_path / "mine").write_bytes(content)
    (tmp_path / "link").symlink_to("mine")
    for name in ("mine", "link"):
        outcome = run(*words, tmp_path / name, SHOP)
        assert outcome.status == 2 and "will not be overwritten" in outcome.err
    assert set(contents(tmp_path).values()) == {content}


@each_of(SINGLE)
@pytest.mark.parametrize("part", ["data.0", "data.1"])
def test_no_file_becomes_a_part_of_a_threads_folder(words, part, tmp_path):
    Writer().save(tmp_path / "data")
    (tmp_path / "data.0").touch()
    before = contents(tmp_path)
    assert "part of a recording" in run(*words, tmp_path / part, SHOP).err
    assert contents(tmp_path) == before


def test_another_profilers_folded_stacks_are_told_from_ours(tmp_path):
    (theirs := tmp_path / "theirs").write_text("java;main;idle 33\njava;main;work 120\n")
    with theirs.open("rb") as file:
        if not writing.lacks_our_mark(file):
            pytest.skip("the file system has no extended attributes")
    assert run("export", SHOP, "-o", theirs).status == 2
    (unmarked := tmp_path / "as released").write_text(run("export", SHOP).out)
    for _ in range(2):
        assert run("export", SHOP, "--only", "on", "-o", unmarked).status == 0


def test_one_command_does_not_replace_anothers_file(tmp_path):
    assert run("export", SHOP, "-o", tmp_path / "out").status == 0
    assert run("diagnose", SHOP, "--html", tmp_path / "out").status == 2
    assert run("export", SHOP, "-o", tmp_path / "out", "--format", "svg").status == 0


def test_no_table_is_replaced_if_one_cannot_be(tmp_path):
    assert run(*OUTPUTS["parquet"], tmp_path, OTHER).status == 0
    (tmp_path / "waits.parquet").write_text("mine")
    before = contents(tmp_path)
    assert run(*OUTPUTS["parquet"], tmp_path, SHOP).status == 2 and contents(tmp_path) == before


@each_of(OUTPUTS)
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_an_output_has_the_readers_of_its_recording(words, mode, shop):
    shop.chmod(mode)
    if os.geteuid() == 0:
        os.chown(shop, 65534, 65534)
    before = os.umask(0o022)
    try:
        assert run(*words, out := shop.with_name("out"), shop).status == 0
    finally:
        os.umask(before)
    files = [each.stat() for each in (out.iterdir() if out.is_dir() else [out])]
    assert {(each.st_mode & 0o777, each.st_uid) for each in files} == {(mode, shop.stat().st_uid)}


def test_an_output_is_as_private_as_all_that_it_comes_from(shop):
    shop.chmod(0o600)
    out = shop.with_name("out")
    assert run("export", SHOP, "--base", shop, "-o", out).status == 0
    assert out.stat().st_mode & 0o777 == 0o600
    assert run("export", SHOP, "-o", out).status == 0
    assert out.stat().st_mode & 0o777 == 0o600  # as the file that it replaces
    piped = shop.with_name("piped")
    subprocess.run([*PERF_TUI, "export", "-", "-o", piped], input=SHOP.read_bytes(), check=True)
    assert piped.stat().st_mode & 0o777 == 0o600


def test_pipes_and_links_are_written_through(tmp_path):
    expected, got = run("export", SHOP).out, []
    os.mkfifo(fifo := tmp_path / "fifo")
    reader = threading.Thread(target=lambda: got.append(fifo.read_text()))
    reader.start()
    assert run("export", SHOP, "-o", fifo).status == 0
    reader.join()
    (tmp_path / "latest").symlink_to("today")
    assert run("export", SHOP, "-o", tmp_path / "latest").status == 0
    (tmp_path / "log").write_text("before\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([*PERF_TUI, "export", SHOP, "-o", "/dev/stdout"], stdout=log, check=True)
    assert got == [(tmp_path / "today").read_text()] == [expected]
    assert (tmp_path / "log").read_text() == "before\n" + expected


@each_of(ALL)
def test_a_load_that_a_full_temporary_folder_has_stopped_is_not_saved(words, tmp_path, monkeypatch):
    def full(self, stream, track, real=PieceReader._read_chunk):
        if track.offset > 200_000:
            raise ScratchError("no room")
        return real(self, stream, track)

    monkeypatch.setattr(PieceReader, "_read_chunk", full)
    outcome = run(*words, tmp_path / "out", SHOP)
    assert outcome.status == 2 and "not written, as loading stopped: no room" in outcome.err
    assert not contents(tmp_path)
    said = run("diagnose", SHOP, "--comm", "journal").out
    assert said.startswith("Not judged: only a part of the recording could be read, as no room")
