"""A struct is declared twice, for Python and for C, and the two have to agree."""

import ctypes
import re

import pytest

from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import EventRow, ExtraRow
from perf_parsers.perf.usual import Usual
from perf_tui.index.life_rows import Life
from support import ROOT

STRUCTS = {
    **{"event_row": EventRow, "extra_row": ExtraRow, "usual_row": Usual},
    "life_row": Life,
}
SIZES = {"long": 8, "int": 4, "short": 2, "signed char": 1}


def declared():
    """By struct: each field's name and size."""
    paths = (path for root in ("app", "parsers") for path in (ROOT / root).rglob("*.pxd"))
    text = "\n".join(path.read_text() for path in paths)
    return {
        name: [
            (field, SIZES[kind])
            for kind, fields in re.findall(rf"({'|'.join(SIZES)}) (.*)", body)
            for field in fields.split(", ")
        ]
        for name, body in re.findall(r"ctypedef struct (\w+):\n((?: +.*\n)+)", text)
    }


def test_c_and_python_have_the_same_fields_in_the_same_order():
    assert declared() == {
        name: [(field, ctypes.sizeof(kind)) for field, kind in struct._fields_]
        for name, struct in STRUCTS.items()
    }


@pytest.mark.parametrize("struct", STRUCTS.values())
def test_none_has_padding(struct):
    assert ctypes.sizeof(struct) == sum(ctypes.sizeof(kind) for _, kind in struct._fields_)


def test_fields_are_columns_that_last_as_the_rows_grow():
    batch = EventBatch()
    batch.resize(3)
    for row in range(3):
        batch.columns()["time"][row], batch.columns()["sampled_cpu"][row] = 10**15 + row, -row
    batch.reserve(10_000)
    assert [batch.time_at(row) for row in range(3)] == [10**15, 10**15 + 1, 10**15 + 2]
    assert batch.columns()["sampled_cpu"].tolist() == [0, -1, -2]
