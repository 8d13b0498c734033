"""The public reader gives what the commands do."""

import numpy as np
import pytest

from perf_parsers import FormatError, PerfFile
from perf_tui.loading import perf_file
from support import DATA
from writer import MS, Writer


def switches(path, field):
    return np.concatenate([getattr(batch, field) for batch in PerfFile(path).switches()]).tolist()


def in_rounds(times):
    writer = Writer()
    for time in times:
        writer.switch(time * MS, 0, 5, "R", 6)
        writer.round()
    return writer


def test_a_late_switch_is_put_in_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(perf_file, "_OPTIONS", perf_file._OPTIONS._replace(chunk_bytes=256))
    monkeypatch.setattr(perf_file._Collector, "batch_size", 2)
    times = [*range(1000, 9000, 500), 1200]
    path = in_rounds(times).save(tmp_path / "perf.data")
    assert switches(path, "time") == [time * MS for time in sorted(times)]


@pytest.mark.parametrize("missing", [8, 30])  # the end of the round, or more
def test_a_cut_pipe_raises_after_what_it_has(tmp_path, missing):
    (path := tmp_path / "perf.data").write_bytes(in_rounds([1, 2, 3]).pipe()[:-missing])
    found = []
    with pytest.raises(FormatError, match="byte"):
        for batch in PerfFile(path).switches():
            found += batch.time.tolist()
    assert found[:2] == [1 * MS, 2 * MS]


def test_switches_and_samples_have_one_numbering_in_a_pid_namespace():
    path = DATA / "pid-namespace.data"
    own = {tid for batch in PerfFile(path).samples() for tid in batch.tid.tolist()}
    assert set(switches(path, "prev_tid")) <= own | {-1}
    assert own & set(switches(path, "next_tid")) - {0, -1}
    assert set(switches(path, "next_tid")) <= own | {0, -1}
