"""The command line as a whole."""

import csv
import gzip
import io
import json
import subprocess
import sys
import tempfile

import pytest

from perf_parsers.perf import abi
from perf_tui import __version__
from perf_tui.cli.arguments import COMMANDS
from perf_tui.present.units import parse_moment, time_of_day
from support import DATA, PERF_TUI, SAMPLES, SHOP, result, run
from writer import MS, Writer

READERS = ["info", "diagnose", "latency", "report", "explain", "events", "map", "branches", "mem"]
RECORDINGS = sorted([*SAMPLES.glob("*.data"), *DATA.glob("*.data")])
NAMES = SAMPLES / "names.data"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(command):
    status, out, _ = run(*command.split(), "--help")
    assert status == 0
    assert "perf-tui" in out.partition("examples:")[2]


def test_version():
    assert run("--version").out == f"perf-tui {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], "numpy"),
        (["latency", str(SHOP)], "textual"),
        (["latency", str(SHOP)], "elftools"),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PERF_TUI[1:], *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert "perf_tui.cli" in done.stderr and unwanted not in done.stderr


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_every_command_reads_every_recording(path):
    for command in READERS:
        limit = ["-n", "20"] * (command != "info")
        found = result(command, path, *limit)
        assert isinstance(found["hints"], list) and isinstance(found["complete"], bool)
        assert run(command, path, *limit, "--comm", "nobody", "--time", "10%-20%").status == 0
    assert run(path).out.startswith("Samples: ")


@pytest.mark.parametrize("command", [*READERS[:-2], "diff", ""])
def test_recorded_names_never_reach_the_terminal_raw(command):
    for form in [[], ["--csv"], ["--json"]] if command else [[]]:
        status, out, err = run(*command.split(), *[NAMES] * (1 + (command == "diff")), *form)
        assert status == 0
        assert all(line.isprintable() for line in (out + err).split("\n"))


def test_csv_has_no_formulas_and_json_has_names_unaltered():
    in_json = {row["comm"] for row in result("latency", NAMES)["threads"]}
    assert {"=SUM(A1)", "two\nlines", "\x1b[2J\x1b]0;x\x07", "[bold]x[/red]", ""} <= in_json
    in_csv = {
        row["comm"] for row in csv.DictReader(io.StringIO(run("latency", NAMES, "--csv").out))
    }
    assert {"'=SUM(A1)", "two\\nlines", '<b>&"q",', "日本語"} <= in_csv
    assert len(in_csv) == len(in_json)
    assert len(result("latency", NAMES, "--comm", "[bold]x[/red]")["threads"]) == 1


@pytest.mark.parametrize(
    "option",
    [
        "--time=5",
        "--time=9,1",
        "--cpu=a",
        "--sort=height",
        "--symfs=/no/such",
        "--limit=0",
        "--wrong",
    ],
)
def test_bad_usage_gets_one_line(option):
    status, out, err = run("latency", SHOP, option)
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_an_empty_selection_says_why():
    assert "No thread matches" in result("latency", SHOP, "--comm", "nobody")["hints"][0]
    assert "outside the recording" in result("latency", SHOP, "--time", "1,2")["hints"][0]
    assert "Did you mean: perf-tui latency" in run("latncy").err


def test_a_closed_pipe_is_no_error():
    with subprocess.Popen(
        [*PERF_TUI, "events", "-i", SHOP], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert b"Time" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_time_from_a_log_leads_to_its_moment():
    start, offset = 50 * 10**9, 1_800_000_000 * 10**9
    line = f"2027-01-15 {time_of_day(start + 1_250_000_000, offset, 3)} WARN slow request"
    assert (
        parse_moment(line, start, offset)
        == parse_moment("+1.25", start, None)
        == parse_moment("51.25", start, None)
    )
    assert parse_moment("2027-01-15T09:00:51.25+01:00", start, offset) == 51_250_000_000


def test_bash_completes_commands_options_and_choices():
    def complete(*words):
        script = run("completion", "bash").out
        script += f"COMP_WORDS=(perf-tui {' '.join(words)})\nCOMP_CWORD={len(words)}\n"
        return subprocess.run(
            ["bash"],
            input=script + '_perf_tui; echo "${COMPREPLY[@]}"',
            capture_output=True,
            text=True,
        ).stdout.split()

    assert complete("lat") == ["latency"]
    assert complete("record", "--fl") == ["--flight"]
    assert complete("export", "--format", "s") == ["svg"]


@pytest.mark.parametrize(
    ("command", "path"),
    [
        *((name, SHOP) for name in ("latency", "report", "explain", "diagnose", "events", "map")),
        ("diff", SHOP),
        ("branches", DATA / "made-branches-big-endian.data"),
    ],
)
def test_csv_has_the_same_columns_without_rows(command, path):
    words = [command, *[path] * (1 + (command == "diff")), "--csv"]
    heading, *rows = run(*words).out.splitlines()
    assert rows and run(*words, "--comm", "nosuch").out.splitlines() == [heading]


@pytest.mark.parametrize("pack", [gzip.compress, None], ids=["compressed", "zstd records"])
def test_a_full_temporary_folder_is_not_blamed_on_the_recording(tmp_path, monkeypatch, pack):
    path = DATA / "shop-pipe-zstd.data"
    if pack:
        (path := tmp_path / "perf.data.gz").write_bytes(pack(SHOP.read_bytes()))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    outcome = run("events", path)
    assert "No space left on device" in outcome.err and "set TMPDIR" in outcome.err
    assert path.name not in outcome.err


@pytest.mark.parametrize("container", ["pipe", "zstd pipe", "zstd file", "gzip pipe", "gzip file"])
def test_the_last_record_is_listed_with_its_fields(tmp_path, container):
    w = Writer()
    for time in range(1, 4):
        w.switch(time * MS, 0, 4 + time, "S", 5 + time)
    compression = abi.PERF_RECORD_COMPRESSED if "zstd" in container else None
    data = (w.pipe if "pipe" in container else w.file)(compression=compression)
    (path := tmp_path / "perf.data").write_bytes(
        gzip.compress(data) if "gzip" in container else data
    )
    found = [result("events", path)]
    if "gzip" not in container:
        command = [*PERF_TUI, "events", "-", "--json"]
        found.append(json.loads(subprocess.check_output(command, input=data)))
    for each in found:
        assert [event["fields"].get("next_pid") for event in each["events"]] == [6, 7, 8]
