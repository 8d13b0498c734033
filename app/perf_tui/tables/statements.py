"""The SQL that is run: only what is known to write no file. DuckDB gains more with each release."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_HARMLESS = ("SELECT", "CREATE", "EXPLAIN", "MULTI")  # a PIVOT is the last, or the first two
_WRITES_FILES = ("copy", "export", "attach")  # also within one of those
# These match the words of one statement. EXPLAIN ANALYZE runs what it is given.
_EXPLAIN = re.compile(
    r"(explain (analy[sz]e |verbose |\( (analy[sz]e|format|verbose) [^()]*\) )*)+"
)
_QUERY = re.compile(r"(\( )*(select|from|with|values|table|(un)?pivot\w*|desc\w*|summarize|show) ")
_IN_MEMORY = re.compile(
    r"create (or replace )?((temp|temporary|recursive|unique) )*"
    r"(table|view|macro|function|type|sequence|index|schema|secret) "
)
_READING_FUNCTION = re.compile(
    r"(read|parquet|duckdb|pragma|histogram|repeat|icu|pg|test)(_\w+)?|json_(each|tree)"
    r"|range|generate_series|unnest|glob|sniff_csv|summary|query_table|which_secret"
)
# The parser takes these for spaces, and the tokenizer does not.
_WIDE_SPACE = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
_TABLE_FUNCTIONS = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'table'"


def refused_part(connection: "DuckDBPyConnection", text: str) -> str | None:
    """The first in the text that is no query."""
    kinds = (each.type.name for each in connection.extract_statements(text))
    if refused := next((kind for kind in kinds if kind not in _HARMLESS), None):
        return refused
    words = list(_words(text))
    if refused := next((word for word in words if word in _WRITES_FILES), None):
        return refused.upper()
    plain = " ".join(word if re.fullmatch(r"\w+|[(;)]", word) else "?" for word in words)
    for statement in filter(str.strip, f"{plain} ".split("; ")):
        rest = statement[found.end() :] if (found := _EXPLAIN.match(statement)) else statement
        if not (_QUERY.match(rest) or _IN_MEMORY.match(rest)):
            return " ".join(rest.split()[: 3 if rest.startswith("create") else 1]).upper()
    called = [name.strip("\"'") for name, following in pairwise(words) if following == "("]
    if doubtful := [name for name in called if not _READING_FUNCTION.fullmatch(name)]:
        known = {name for (name,) in connection.execute(_TABLE_FUNCTIONS).fetchall()}
        # Escapes and other kinds of quotes could spell any name.
        return next((f"{n}()" for n in doubtful if n in known or re.search(r"[\\$']", n)), None)
    return None


def _words(text: str) -> Iterator[str]:
    """Its tokens in lower case, without comments."""
    import duckdb

    text = _WIDE_SPACE.sub(" ", text)
    raw, tokens = text.encode(), duckdb.tokenize(text)
    for (start, kind), (end, _) in pairwise([*tokens, (len(raw), None)]):
        if kind != duckdb.token_type.comment:
            token = raw[start:end].decode(errors="replace").lower()
            found = re.match(r"""\w*"(""|[^"])*"|\w*'(''|[^'])*'|[\w$]+|.""", token, re.DOTALL)
            yield found[0] if found else ""
