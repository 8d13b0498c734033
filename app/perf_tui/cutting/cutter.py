"""Writes a cut, reads it back, and makes it longer until its finding is the original's."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.errors import FormatError
from perf_parsers.model.excerpt import Excerpt
from perf_tui.analysis.diagnosis.findings import Finding, diagnose
from perf_tui.analysis.selection import Selection
from perf_tui.cutting.contents import Contents
from perf_tui.cutting.disguise import HOST, Disguise
from perf_tui.cutting.extent import involved, sound_window, whole_processes, windows
from perf_tui.cutting.order import Cut, CutOrder
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.loader import load
from perf_tui.packing import pack_contents
from perf_tui.symbols.pack import Renaming, encode_pack, pack_path, save_pack
from perf_tui.symbols.symbolizer import Symbolizer

_USUAL_FACTOR = 2


class _Draft(NamedTuple):
    contents: Contents
    snapshot: Snapshot
    symbolizer: Symbolizer
    verdict: str
    likeness: tuple[bool, ...]


def write_cut(
    snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer, order: CutOrder
) -> Cut:
    _refuse_what_cannot_be_cut(snapshot)
    findings = diagnose(snapshot, selection, symbolizer, order.least).findings
    if order.finding and order.finding > len(findings):
        raise UserError(f"There is no finding {order.finding}: diagnose has {len(findings)} here.")
    wanted = findings[(order.finding or 1) - 1] if findings else None
    kept = _kept_threads(
        snapshot, selection, [wanted] if wanted and order.finding else findings, order
    )
    tries = [sound_window(snapshot, *selection.span(snapshot))]
    tries = list(windows(snapshot, wanted)) if wanted and order.finding else tries
    if not (tries := [(start, end) for start, end in tries if start <= end]):
        raise UserError("The selected time has nothing that every CPU has recorded.")
    original = order.tell(snapshot, wanted) if wanted else ""

    with tempfile.TemporaryDirectory(prefix=".perf-tui-", dir=order.output.parent) as folder:
        best: tuple[Path, _Draft] | None = None
        for number, window in enumerate(tries):
            path, contents = (
                Path(folder, str(number)),
                Contents(snapshot, symbolizer, kept, window, order.is_anonymized),
            )
            _write(snapshot, contents.excerpt(None), path)
            draft = _read_back(
                path, contents, symbolizer.fresh(), selection, order, (snapshot, wanted, original)
            )
            if best is None or draft.likeness > best[1].likeness:
                best = path, draft
            if all(draft.likeness):
                break
        assert best
        _finish(snapshot, kept, *best, order)
    inside = best[1].snapshot
    left_out = int((~np.isin(inside.tids[1:], snapshot.tids[kept[:-2]])).sum())
    threads = np.flatnonzero(kept[:-2] & np.isin(snapshot.tids, inside.tids[1:])).tolist()
    return Cut(inside.start, inside.end, threads, left_out, original, best[1].verdict)


def _refuse_what_cannot_be_cut(snapshot: Snapshot) -> None:
    if snapshot.recording.first_time is None:
        raise UserError("This recording has no events with times, so it cannot be cut.")
    if snapshot.recording.symbols:
        raise UserError(
            "This is simpleperf's recording, with names of its own. Only perf's are cut."
        )


def _kept_threads(
    snapshot: Snapshot, selection: Selection, findings: list[Finding], order: CutOrder
) -> Column:
    if not (order.finding or order.is_anonymized or selection.has_threads):
        return np.ones(snapshot.tasks.count + 2, bool)
    threads = {thread for finding in findings for thread in involved(finding)}
    if selection.has_threads:
        threads.update(np.flatnonzero(selection.thread_mask(snapshot)[:-2]).tolist())
    if not threads:
        raise UserError("No thread is selected and none has stalled. Select some, as with --pid.")
    return whole_processes(snapshot, threads)


def _write(snapshot: Snapshot, excerpt: Excerpt, path: Path) -> None:
    """For its owner alone, as perf writes."""
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            snapshot.details.write_excerpt(file, excerpt)
    except FormatError as error:
        raise UserError(f"The recording cannot be cut: {error}.") from error


def _read_back(
    path: Path,
    contents: Contents,
    symbolizer: Symbolizer,
    selection: Selection,
    order: CutOrder,
    original: tuple[Snapshot, Finding | None, str],
) -> _Draft:
    snapshot = load(str(path), order.options)
    whole, wanted, verdict = original
    found = diagnose(snapshot, replace(selection, start=None, end=None), symbolizer, order.least)
    if wanted is None or not found.findings:
        return _Draft(contents, snapshot, symbolizer, "", (wanted is None,))

    def likeness(each: Finding) -> tuple[bool, ...]:
        """What matters most comes first."""
        usual = sorted(one.lead.suspect.usual for one in (each, wanted))
        return (
            _gist(snapshot, each) == _gist(whole, wanted),
            found.findings.index(each) < (order.finding or 1),
            order.tell(snapshot, each) == verdict,
            usual[1] <= max(_USUAL_FACTOR * usual[0], usual[0]),
        )

    nearest = max(found.findings, key=likeness)
    return _Draft(contents, snapshot, symbolizer, order.tell(snapshot, nearest), likeness(nearest))


def _gist(snapshot: Snapshot, finding: Finding) -> tuple[object, ...]:
    blame, function = finding.blame, finding.blame.place.function
    culprit = None if blame.culprit is None else snapshot.threads[blame.culprit].tid
    return blame.cause, culprit, function and function.name


def _finish(whole: Snapshot, kept: Column, path: Path, draft: _Draft, order: CutOrder) -> None:
    """The names are looked up in the cut as it is, since a disguise hides where they are."""
    snapshot, info = draft.snapshot, draft.snapshot.recording
    entries, sightings = pack_contents(snapshot, draft.symbolizer)
    pids = set(whole.pids[kept[:-2]].tolist())
    sightings = [each for each in sightings if each.pid in pids]
    renaming = Renaming(keeps_rules=False)  # it has no copies of stacks to unwind
    if order.is_anonymized:
        own = np.flatnonzero(np.isin(snapshot.tids, whole.tids[kept[:-2]]))
        disguise = Disguise(set(snapshot.tasks.names_of(own)))
        _write(whole, draft.contents.excerpt(disguise), path := path.with_name("anonymized"))
        info, sightings = info._replace(hostname=HOST), list(map(disguise.sighting, sightings))
        renaming = renaming._replace(path=disguise.known_path, symbol=disguise.symbol)
    save_pack(pack_path(order.output), encode_pack(info, entries, sightings, renaming), path.stat())
    os.replace(path, order.output)
