"""Writes a cut, reads it back, and makes it longer until its finding is the original's."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.errors import FormatError
from perf_parsers.model.excerpt import Excerpt
from perf_tui.analysis.diagnosis.findings import Finding, diagnose
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.selection import Selection
from perf_tui.cutting.contents import Contents
from perf_tui.cutting.disguise import HOST, Disguise
from perf_tui.cutting.extent import involved, sound_window, whole_processes, windows
from perf_tui.cutting.order import Cut, CutOrder
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.loader import load
from perf_tui.packing import pack_contents
from perf_tui.symbols.binary import SymbolOptions
from perf_tui.symbols.pack import Renaming, encode_pack, pack_path, save_pack
from perf_tui.symbols.symbolizer import Symbolizer

_LENGTH_FACTOR, _USUAL_FACTOR = 1.25, 2


class _Likeness(NamedTuple):
    """Of a finding to the one that is wanted. What matters most comes first."""

    blame: bool = False
    function: bool = False
    length: bool = False
    rank: bool = False
    words: bool = False
    usual: bool = False


class _Draft(NamedTuple):
    path: Path
    snapshot: Snapshot
    symbolizer: Symbolizer
    verdict: str
    likeness: _Likeness


def write_cut(
    snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer, order: CutOrder
) -> Cut:
    if snapshot.recording.first_time is None:
        raise UserError("This recording has no events with times, so it cannot be cut.")
    if snapshot.recording.symbols:
        raise UserError("This recording is simpleperf's, with its own names. Only perf's are cut.")
    with tempfile.TemporaryDirectory(prefix=".perf-tui-", dir=order.output.parent) as folder:
        return _Cutter(snapshot, selection, symbolizer, order, Path(folder)).cut()


class _Cutter:
    def __init__(
        self,
        whole: Snapshot,
        selection: Selection,
        symbolizer: Symbolizer,
        order: CutOrder,
        folder: Path,
    ) -> None:
        self._whole, self._selection, self._symbolizer = whole, selection, symbolizer
        self._order, self._folder = order, folder
        findings = diagnose(whole, selection, symbolizer, order.least).findings
        if order.finding and order.finding > len(findings):
            raise UserError(
                f"There is no finding {order.finding}: diagnose has {len(findings)} here."
            )
        findings = [findings[order.finding - 1]] if order.finding else findings
        self._wanted = findings[0] if findings else None
        self._original = order.tell(whole, findings[0]) if findings else ""
        self._selected = np.flatnonzero(selection.thread_mask(whole)[:-2] & selection.has_threads)
        self._kept = self._kept_threads(findings)

    def _kept_threads(self, findings: list[Finding]) -> Column:
        if not (self._order.finding or self._order.is_anonymized or self._selection.has_threads):
            return np.ones(self._whole.tasks.count + 2, bool)
        threads = set(self._selected.tolist()).union(*map(involved, findings))
        if not threads:
            raise UserError("Nothing stalled, so say whose names to keep, as with --pid or --comm.")
        return whole_processes(self._whole, threads)

    def cut(self) -> Cut:
        whole, output = self._whole, self._order.output
        contents, draft = self._best_draft()
        final = self._finished(contents, draft)
        save_pack(pack_path(output), pack_path(final.path).read_bytes(), final.path.stat())
        os.replace(final.path, output)
        tids, is_kept = final.snapshot.tids[1:], self._kept[:-2]
        return Cut(
            start=final.snapshot.start,
            end=final.snapshot.end,
            kept=np.flatnonzero(is_kept & np.isin(whole.tids, tids)).tolist(),
            left_out=int((~np.isin(tids, whole.tids[is_kept])).sum()),
            original=self._original,
            verdict=final.verdict,
            is_alike=final.likeness.blame and final.likeness.length and draft.likeness.function,
        )

    def _best_draft(self) -> tuple[Contents, _Draft]:
        """Of equally good ones, the shortest. A disguise would hide where its names are."""
        whole, tries = self._whole, list[tuple[Contents, _Draft]]()
        code = Code(whole, self._symbolizer)
        if self._wanted and self._order.finding:
            spans = list(windows(whole, self._wanted))
        else:
            spans = [sound_window(whole, *self._selection.span(whole))]
        for span in (each for each in spans if each[0] <= each[1]):
            contents = Contents(code, self._kept, span, self._order.is_anonymized)
            path = self._write(contents.excerpt(None), f"draft-{len(tries)}")
            tries.append((contents, self._read(path, self._symbolizer.fresh())))
            if all(tries[-1][1].likeness):
                break
        if not tries:
            raise UserError("The selected time has nothing that every CPU has recorded.")
        return max(tries, key=lambda each: each[1].likeness)

    def _finished(self, contents: Contents, draft: _Draft) -> _Draft:
        """With its pack, and read as its receiver will read it."""
        snapshot, info, path = draft.snapshot, draft.snapshot.recording, draft.path
        entries, sightings = pack_contents(snapshot, draft.symbolizer)
        pids = set(self._whole.pids[self._kept[:-2]].tolist())
        sightings = [each for each in sightings if each.pid in pids]
        renaming = Renaming(keeps_rules=False)  # it has no copies of stacks to unwind
        if self._order.is_anonymized:
            own = np.flatnonzero(np.isin(snapshot.tids, self._whole.tids[self._kept[:-2]]))
            disguise = Disguise(set(snapshot.tasks.names_of(own)), info)
            path = self._write(contents.excerpt(disguise), "anonymized")
            info, sightings = info._replace(hostname=HOST), list(map(disguise.sighting, sightings))
            renaming = renaming._replace(key=disguise.key, symbol=disguise.symbol)
        pack_path(path).write_bytes(encode_pack(info, entries, sightings, renaming))
        if not self._order.is_anonymized:
            return draft
        return self._read(path, Symbolizer(SymbolOptions(pack=pack_path(path), recording=path)))

    def _write(self, excerpt: Excerpt, name: str) -> Path:
        """For its owner alone, as perf writes."""
        (path := self._folder / name).touch(0o600)
        try:
            with path.open("wb") as file:
                self._whole.details.write_excerpt(file, excerpt)
        except FormatError as error:
            raise UserError(f"The recording cannot be cut: {error}.") from error
        return path

    def _read(self, path: Path, symbolizer: Symbolizer) -> _Draft:
        """The selection goes by tids, as a cut may lack an earlier name or a cgroup's."""
        snapshot, wanted = load(str(path), self._order.options), self._wanted
        tids = tuple(self._whole.tids[self._selected].tolist())
        selection = Selection(tids=tids, cpus=self._selection.cpus)
        findings = diagnose(snapshot, selection, symbolizer, self._order.least).findings
        if wanted is None or not findings:
            return _Draft(path, snapshot, symbolizer, "", _Likeness())

        def likeness(each: Finding) -> _Likeness:
            pair = (each, wanted)
            functions = {one.blame.place.function and one.blame.place.function.name for one in pair}
            return _Likeness(
                blame=_blamed(snapshot, each) == _blamed(self._whole, wanted),
                function=len(functions) == 1,
                length=_are_within(_LENGTH_FACTOR, *(one.longest.length for one in pair)),
                rank=findings.index(each) < (self._order.finding or 1),
                words=self._order.tell(snapshot, each) == self._original,
                usual=_are_within(_USUAL_FACTOR, *(one.lead.suspect.usual for one in pair)),
            )

        nearest = max(findings, key=likeness)
        verdict = self._order.tell(snapshot, nearest)
        return _Draft(path, snapshot, symbolizer, verdict, likeness(nearest))


def _blamed(snapshot: Snapshot, finding: Finding) -> tuple[object, ...]:
    """The holders of a lock under steady contention take turns."""
    if finding.contention:
        return finding.blame.cause, finding.contention.address
    culprit = finding.blame.culprit
    return finding.blame.cause, None if culprit is None else snapshot.threads[culprit].tid


def _are_within(factor: float, one: int, other: int) -> bool:
    return one == other or max(one, other) <= factor * min(one, other)
