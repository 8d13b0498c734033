"""The tables in DuckDB, which is an optional extra."""

import errno
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from perf_parsers.model.details import Label
from perf_tui.api import Trace
from perf_tui.errors import UserError
from perf_tui.tables.catalogue import Source, tables_of
from perf_tui.tables.schema import Heading, Part
from perf_tui.tables.statements import refused_part

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_DUCKDB = "This needs DuckDB. In perf-tui's source folder, run: pip install '.[sql]'"
_MISSING_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_LISTS_TABLES = re.compile(r"\s*show\s+(all|tables)\b", re.IGNORECASE)
_ORIGIN = "recording, host, clock, clock_offset_ns"
_ROWS_AT_ONCE = 10_000
_T = TypeVar("_T")


class Database:
    """`open_trace` is called only once a table is needed."""

    def __init__(self, connection: "DuckDBPyConnection", open_trace: Callable[[], Trace]) -> None:
        self.built: list[str] = []
        self.tables = cache(lambda: tables_of(open_trace()))
        self._connection = connection

    def query(self, text: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """The names of the last statement's columns, and its rows."""
        connection, text = self._connection, text.encode(errors="replace").decode()
        if not (statements := connection.extract_statements(text)):
            raise UserError("The query is empty. See the tables with: perf-tui sql --schema")
        if _LISTS_TABLES.match(text):  # only those that are built would be listed
            raise UserError("See the tables with: perf-tui sql --schema")
        if refused := refused_part(connection, text):
            raise UserError(f"Only queries are run, and no {refused}. For files, see `export`.")
        for statement in statements:
            while missing := self._execute(statement):
                self._build(missing)
        pages = iter(lambda: self._interruptibly(connection.fetchmany, _ROWS_AT_ONCE), [])
        return [each[0] for each in connection.description], (row for each in pages for row in each)

    def write_parquet(self, name: str, path: Path) -> None:
        """Every row says where it is from, so that many recordings' files can be read as one."""
        import duckdb

        for table in {name, "recording"}.difference(self.built):
            self._build(table)
        joined = f"FROM (SELECT {_ORIGIN} FROM recording), {_quoted(name)}"
        rows = self._connection.sql("FROM recording" if name == "recording" else joined)
        try:
            self._interruptibly(
                lambda: rows.write_parquet(str(path), compression="zstd", use_tmp_file=False)
            )
        except duckdb.IOException as error:
            # Its message has the system's, among much else.
            causes = (each for each in map(os.strerror, errno.errorcode) if each in str(error))
            raise OSError(max(causes, key=len, default=str(error))) from error
        if name != "recording":
            self._connection.execute(f"DROP TABLE {_quoted(name)}")
            self.built.remove(name)

    def _interruptibly(self, call: Callable[..., _T], *arguments: object) -> _T:
        """DuckDB puts its caller's thread to work, and Python hears Ctrl-C only on the main one."""
        with ThreadPoolExecutor(1) as aside:
            work = aside.submit(call, *arguments)
            try:
                return work.result()
            finally:
                while not work.done():  # a query that has yet to start forgets an interrupt
                    self._connection.interrupt()
                    wait([work], timeout=0.1)

    def _execute(self, statement: object) -> str | None:
        """Returns the table that it lacks: only DuckDB's binder knows a table from an alias."""
        import duckdb

        try:
            self._interruptibly(self._connection.execute, statement)
        except duckdb.CatalogException as error:
            if not (found := _MISSING_TABLE.search(str(error))) or found[1].lower() in self.built:
                raise
            return found[1].lower()
        return None

    def _build(self, name: str) -> None:
        if name not in (tables := self.tables()):
            raise UserError(f"There is no table {name!r}. There are: {', '.join(tables)}")
        source: Source = tables[name]
        columns = ", ".join(f"{_quoted(c.name)} {c.type.sql}" for c in source.schema.columns)
        self._connection.execute(f"CREATE TABLE {_quoted(name)} ({columns})")
        for part in source.parts():
            self._insert(name, source.schema.columns, part)
        self.built.append(name)

    def _insert(self, table: str, columns: list[Heading], part: Part) -> None:
        """Only numbers are handed over by the row. A label's values go once, as JSON."""
        arrays, labels, values = {}, [], []
        for place, (name, kind, _) in enumerate(columns):
            given, own = part[name], f"c{place}"
            if isinstance(given, Label):
                arrays[own] = given.places.astype("i8")
                labels.append(json.dumps(given.values))
                values.append(f"""from_json(${len(labels)}, '["{kind.sql}"]')[{own} + 1]""")
            else:
                arrays[own] = given.astype(kind.dtype)
                values.append(f"if({own} < 0, NULL, {own})" if kind.is_optional else own)
        self._connection.register("_part", arrays)
        insert = f"INSERT INTO {_quoted(table)} SELECT {', '.join(values)} FROM _part"
        self._interruptibly(self._connection.execute, insert, labels)
        self._connection.unregister("_part")


@contextmanager
def database(open_trace: Callable[[], Trace], max_memory: int | None) -> Iterator[Database]:
    """It downloads nothing, and what does not fit in memory goes to a private folder."""
    try:
        import duckdb
    except ModuleNotFoundError as error:
        raise UserError(NO_DUCKDB) from error
    with tempfile.TemporaryDirectory(prefix="perf-tui-") as folder:
        settings: dict[str, Any] = {
            "temp_directory": folder,
            "autoinstall_known_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,  # or a table's name could mean a variable here
            **({"memory_limit": f"{max_memory}B"} if max_memory else {}),
        }
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET enable_progress_bar = false; SET lock_configuration = true")
                try:
                    yield Database(connection, open_trace)
                finally:
                    connection.interrupt()  # or closing would wait for rows that nobody reads
        except duckdb.Error as error:
            raise UserError(" ".join(str(error).partition("\n\nLINE ")[0].split())) from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
