"""The filter language of `/` and `--grep`, as in `low,high` or `prio<20 cpu=1`.

Every term has to hold, and commas give alternatives in one. Plain words in a row are one phrase.
"""

import operator
import re
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import Label

_COMPARISON = re.compile(r"([a-z_]\w*)(!=|<=|>=|[=<>])(.*)")
_NUMBER = re.compile(r"(-?\d{1,20})(?:\.(\d{1,9}))?(ns|us|μs|ms|s)?|0x[0-9a-f]{1,16}")
_NANOSECONDS = {None: 1, "ns": 1, "us": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le}
_OPERATORS |= {">": operator.gt, ">=": operator.ge}


class Term(NamedTuple):
    text: str  # as it was typed, but in lower case and without a leading "!"
    is_negated: bool = False
    field: str = ""  # or it is a phrase
    operator: str = "="
    values: tuple[str, ...] = ()

    @property
    def phrases(self) -> list[str]:
        return list(filter(None, self.text.split(",")))

    def holds(self, values: Column | Label) -> Column:
        """For each of a field's values."""
        if isinstance(values, Label):
            return np.array([self._holds_for(each) for each in values.values], bool)[values.places]
        found = np.zeros(len(values), bool)
        for number in map(_number, self.values):
            if number is not None:
                found |= _OPERATORS.get(self.operator, operator.eq)(values, number)
        return ~found if self.operator == "!=" else found

    def _holds_for(self, value: object) -> bool:
        if isinstance(value, int):
            return bool(self.holds(np.array([value], object))[0])
        text = str(value).casefold()
        is_equal = any(text == each or fnmatchcase(text, each) for each in self.values)
        return is_equal if self.operator == "=" else self.operator == "!=" and not is_equal


def _number(text: str) -> float | None:
    """A time with a unit is in nanoseconds."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    if match[1] is None:
        return int(text, 16)
    return (float(f"{match[1]}.{match[2]}") if match[2] else int(match[1])) * _NANOSECONDS[match[3]]


def terms_of(query: str) -> list[Term]:
    """One that is still being typed, such as `prio<`, is left out."""
    terms: list[Term] = []
    for word in re.sub(r"\s*(,|!=|<=|>=|[=<>])\s*", r"\1", query.casefold()).split():
        text, is_negated = word.removeprefix("!"), word.startswith("!")
        if match := _COMPARISON.fullmatch(text):
            if values := tuple(filter(None, match[3].split(","))):
                terms.append(Term(text, is_negated, match[1], match[2], values))
        elif terms and not terms[-1].field and not terms[-1].is_negated and not is_negated:
            terms[-1] = Term(f"{terms[-1].text} {text}")
        elif text.strip(","):
            terms.append(Term(text, is_negated))
    return terms


def problem_text(query: str, fields: Collection[str]) -> str:
    """Why it may have matched nothing; empty if it is sound."""
    for term in (term for term in terms_of(query) if term.field):
        if term.field not in fields:
            return f" The fields are {', '.join(fields)}."
        if term.operator[0] in "<>" and None in map(_number, term.values):
            return f" After {term.operator} comes a number, or a time such as 5ms."
    return ""


def filtered(query: str, count: int, test: Callable[[Term], Column]) -> Column:
    """A mask of so many rows."""
    found = np.ones(count, bool)
    for term in terms_of(query):
        found &= test(term) != term.is_negated
    return found


def text_filter(query: str) -> Callable[[str], bool]:
    """For rows that have only text. A name may have the language's own signs, as in C++."""
    terms, whole = terms_of(query), query.casefold()

    def matches(text: str) -> bool:
        text = text.casefold()
        return whole in text or all(
            any(phrase in text for phrase in term.phrases) != term.is_negated for term in terms
        )

    return matches
