"""`sql`, and `export --format parquet`."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from time import sleep

import pyarrow.parquet
import pytest

import perf_tui
from perf_tui.index.states import State
from perf_tui.tables.database import Database
from support import PERF_TUI, ROOT, SAMPLES, SHOP, result, run, use_small_batches
from writer import MS, Writer

QUERIES = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL)
_STATES = (f"coalesce(sum(duration_ns) FILTER (state = '{s}'), 0) AS {s}" for s in State.NAMES)
TOTALS = f"""
SELECT tid, comm, count(delay_ns) AS delays, coalesce(sum(delay_ns), 0) AS total,
  max(delay_ns) AS longest, {", ".join(_STATES)}
FROM intervals GROUP BY thread, tid, comm"""


def rows(query, *arguments):
    return result("sql", query, *(arguments or [SHOP]))["rows"]


def totals_both_ways(*arguments):
    """Of the threads that have any time, from SQL and from `latency`."""
    keys = ("tid", "comm", "delays", "delay_total_ns", "delay_max_ns")
    threads = result("latency", *arguments)["threads"]
    told = [[*map(each.get, keys), *each["states_ns"].values()] for each in threads]
    summed = [list(each.values()) for each in rows(TOTALS, *arguments)]
    return [
        sorted((row for row in side if row[2] or any(row[5:])), key=str) for side in (summed, told)
    ]


@pytest.mark.parametrize(
    "selection",
    [[], ["--time", "60.25,60.35"], ["-C", "1,2", "--time", "20%-70%"], ["--comm", "c*"]],
)
@pytest.mark.parametrize("batch", [300, 100_000])
def test_totals_equal_those_of_latency(selection, batch, monkeypatch):
    use_small_batches(monkeypatch, batch)
    summed, told = totals_both_ways(SHOP, *selection)
    assert summed == told and told


def test_the_manuals_ten_queries(tmp_path):
    writer = Writer(("sys_enter", "sys_exit"))
    for time, call in ((1, 7), (10, 74)):  # poll and fsync
        writer.tracepoint("sys_enter", time * MS, 0, 5, call, *[0] * 6)
        writer.tracepoint("sys_exit", (time + 3) * MS, 0, 5, call, -5)
    calls = writer.save(tmp_path / "perf.data")
    inputs = [*[SHOP] * 8, SAMPLES / "lock-hot.data", calls]
    pivot, *firsts = (rows(query, path) for query, path in zip(QUERIES, inputs, strict=True))
    assert next(row for row in pivot if row["comm"] == "reindex")["running"] > 100
    tail, sleeps, wakers, preempts, holder, callees, tenths, locks, slow = (r[0] for r in firsts)
    assert (tail["comm"], tail["p999_ns"]) == ("audio", 120270200)
    assert sleeps["ms"] > 2000 and wakers["wakeups"] > 100
    assert preempts["prev_comm"].startswith("compress-")
    assert (holder["comm"], holder["own_function"]) == ("reindex", "rebuild_index")
    assert callees["function"] == "rebuild_index" and tenths["second"] == 60.2
    assert locks["name"] == "cache_lock" and locks["holder"].startswith("worker-")
    assert (slow["name"], slow["ms"], slow["errno"]) == ("fsync", 3, 5)


def test_only_the_tables_that_are_named_are_built(monkeypatch):
    built, build = [], Database._build
    monkeypatch.setattr(Database, "_build", lambda self, n: (built.append(n), build(self, n)))
    query = """WITH spans AS (FROM Threads) SELECT count(*) AS samples, 'findings' AS locks
               FROM spans JOIN sched_waking ON sample_thread = thread"""
    assert rows(query)[0]["samples"] > 0 and built == ["threads", "sched_waking"]
    assert rows("SELECT 1 AS one", "no-such.data") == [{"one": 1}]


def test_sql_and_python_have_the_same_rows():
    recording = perf_tui.open(SAMPLES / "names.data")
    for name in recording.table_names():
        expected = pyarrow.table(recording.table(name)).to_pylist()
        found = rows(f"FROM {name}", SAMPLES / "names.data")
        assert sorted(found, key=str) == sorted(expected, key=str), name


def test_values_stay_text_and_valid():
    query = "SELECT comm, comm, 'nan'::DOUBLE AS x, 1.5 AS y, [1, NULL] AS z FROM threads"
    first = rows(query, SAMPLES / "names.data")[0]
    assert list(first) == ["comm", "comm_1", "x", "y", "z"]
    assert (first["x"], first["y"], first["z"]) == (None, 1.5, [1, None])
    for flags in ([], ["--csv"]):
        outcome = run("sql", query, SAMPLES / "names.data", *flags)
        assert "\x1b" not in outcome.out and "\\x1b" in outcome.out


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELEC 1", "syntax error"),
        ("FROM thread", "There is no table 'thread'. There are: threads, intervals"),
        ("SELECT nothing FROM threads", "nothing"),
        ("SELECT error('\x1b[2J')", "\\x1b"),
        ("FROM other.threads", "other"),
        ("SELECT \udcff\udcff(", "rror"),
        ("show tables", "--schema"),
        ("perf.data", "the query comes first"),
        (" ", "The query is empty"),
        ("COPY (SELECT 1) TO 'perf.data'", "Only queries are run, and no COPY"),
        ("/* é */ COPY (PIVOT (SELECT 1 AS a) ON a) TO 'perf.data'", "and no COPY"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO 'perf.data'", "Only queries are run"),
    ],
)
def test_a_bad_query_gets_one_line(query, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SHOP, "perf.data")
    outcome = run("sql", query)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert words in outcome.err and (tmp_path / "perf.data").read_bytes() == SHOP.read_bytes()


@pytest.mark.parametrize(
    "query",
    [
        "CREATE PERSISTENT SECRET s (TYPE http)",
        "CREATE SECRET s IN local_file (TYPE http)",
        "FROM enable_profiling(format := 'json', save_location := 'out.json'); SELECT 1",
        """FROM "Enable_Logging" /* ( */ (storage := 'file', storage_path := 'out.csv')""",
        "FROM query('FROM enable_' || 'logging(storage := ''file'', storage_path := ''out.csv'')')",
        "CREATE MACRO m() AS TABLE FROM enable_profiling(save_location := 'out.json'); FROM m()",
        "EXPLAIN ANALYZE SET log_query_path = 'out.log'; SELECT 1",
        "EXPLAIN (ANALYZE) PRAGMA profiling_output = 'out.json'",
        "FROM\u00a0query('SELECT 1')",
        "EXPLAIN ANALYZE INSTALL 'no-such-file'",
    ],
)
def test_no_query_writes_a_file(query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run("sql", query).status == 2 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "query",
    [
        "CREATE OR REPLACE TEMP VIEW v AS SELECT 1 AS load; FROM query_table('v');",
        "-- copy\n(SELECT count(*) AS set FROM range(1) WHERE 'a;b' <> 'attach (')",
        "\u00a0CREATE MACRO one() AS 1; SELECT one()",
    ],
)
def test_what_stays_in_memory_is_run(query):
    assert [list(row.values()) for row in result("sql", query)["rows"]] == [[1]]


def test_a_csv_header_is_no_formula():
    header = run("sql", 'SELECT 1 AS "=1+1", 2 AS "\x1b[2J"', "--csv").out.splitlines()[0]
    assert header == "'=1+1,\\x1b[2J"


def test_without_the_extra_one_line_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    for words in (["sql", "FROM threads"], ["export", "--format", "parquet", "-o", tmp_path / "t"]):
        outcome = run(*words, SHOP)
        assert (outcome.status, outcome.err.count("\n")) == (2, 1) and "[sql]" in outcome.err
    assert "  prev_state " in run("sql", "--schema", SHOP).out


def test_the_schema_needs_no_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {
        (row["table"], row["column"]): row["type"] for row in result("sql", "--schema")["rows"]
    }
    assert (
        columns["intervals", "start_ns"] == "BIGINT" and columns["samples", "stack"] == "VARCHAR[]"
    )


def test_a_fleets_files_are_read_as_one(tmp_path):
    for name in ("shop", "nginx-node"):
        folder = tmp_path / "it's" / name
        assert (
            run("export", SAMPLES / f"{name}.data", "--format", "parquet", "-o", folder).status == 0
        )
    query = re.search(r'"(SELECT host.*)"', (ROOT / "docs/export.md").read_text())[1]
    found = rows(query.replace("fleet", f"{tmp_path}/it''s") + " ORDER BY host", "no-such.data")
    assert [row["host"] for row in found] == ["anonymous", "demo", "demo"]
    assert found[0]["utc"].startswith("2026-") and "renderInvoice" in found[0]["verdict"]
    intervals = pyarrow.parquet.read_table(folder / "intervals.parquet")
    assert set(intervals["clock"].to_pylist()) == {"monotonic"}
    expected = perf_tui.open(SAMPLES / "nginx-node.data").intervals()["duration_ns"]
    assert sorted(intervals["duration_ns"].to_pylist()) == sorted(expected.tolist())
    assert (
        pyarrow.parquet.read_table(folder / "spans.parquet").schema.field("errno").type == "int64"
    )


def test_parquet_overwrites_no_recording(tmp_path):
    shutil.copy(SHOP, tmp_path / "threads.parquet")
    assert "is a recording" in run("export", SHOP, "--format", "parquet", "-o", tmp_path).err
    (tmp_path / "threads.parquet").rename(tmp_path / "older.parquet")
    assert (
        "also has older.parquet" in run("export", SHOP, "-o", tmp_path, "--format", "parquet").err
    )
    assert "Name a folder" in run("export", SHOP, "--format", "parquet").err


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(hash(range)) FROM range(1e13::BIGINT)",
        "FROM range(1e13::BIGINT) WHERE range < 500000 OR hash(range) = 1",  # has given some rows
    ],
)
def test_ctrl_c_ends_a_query_quietly(query):
    with subprocess.Popen([*PERF_TUI, "sql", query], stderr=subprocess.PIPE) as command:
        try:
            stat = Path(f"/proc/{command.pid}/stat")
            while command.poll() is None and int(stat.read_text().split()[13]) < 200:  # user ticks
                sleep(0.05)
            command.send_signal(signal.SIGINT)
            assert command.wait(30) == 128 + signal.SIGINT
        finally:
            command.kill()
        assert command.stderr.read() == b""
