"""A verdict on one stall, with the evidence. The timeline shows the path."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from perf_tui.analysis.diagnosis.findings import Finding
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.explain.critical_path import Hop
from perf_tui.analysis.explain.explanation import Evidence, Explanation, gather_evidence
from perf_tui.analysis.sched.history import Interval
from perf_tui.analysis.spans.lookup import Span
from perf_tui.api import Trace
from perf_tui.index.states import IDLE, State
from perf_tui.present.evidence import (
    evidence_notes,
    holder_sheet,
    path_sheet,
    shown_holders,
    shown_hops,
)
from perf_tui.present.finding import advice, finding_verdict, stack_text, step_verdict, usual_text
from perf_tui.present.sheet import Sheet, sheet_lines
from perf_tui.present.spans import span_verdict
from perf_tui.present.threads import thread_name
from perf_tui.present.verdict import verdict
from perf_tui.ui.line import Action, Line, wrapped
from perf_tui.ui.page import Browser, Document

_NEARLY_ALL = 0.95


class _Story(NamedTuple):
    subject: Explanation | Finding
    evidence: Evidence
    blamed: Hop | None


def _of_absence(found: Explanation) -> _Story:
    return _Story(found, found.evidence, found.blame.hop if found.blame else None)


def _of_finding(code: Code, finding: Finding) -> _Story:
    evidence = gather_evidence(code, finding.lead.path, finding.blame, finding.blame.delay)
    return _Story(finding, evidence, finding.blame.hop)


class _ExplanationPage(Document):
    has_detail = False
    has_time_axis = True
    _is_about_a_stall = True

    def __init__(self, browser: Browser, thread: int, verb: str) -> None:
        super().__init__(browser)
        self._subject = thread
        self._rows: list[tuple[int, int]] = []  # each link's thread, and a moment of it
        self.title = f"why {thread_name(self.session.snapshot, thread)} {verb}"

    def _story(self) -> _Story | str | None:
        """None until it is worked out; a text if there is nothing to tell."""
        raise NotImplementedError

    def _verdict(self, subject: Explanation | Finding) -> str:
        snapshot, clock = self.session.snapshot, self.session.clock
        if isinstance(subject, Finding):
            return finding_verdict(snapshot, subject, clock)
        return verdict(snapshot, subject, clock)

    @property
    def _evidence(self) -> Evidence | None:
        story = self._story()
        return story.evidence if isinstance(story, _Story) else None

    @property
    def thread(self) -> int:
        row = self.scroller.row
        return self._rows[row][0] if row < len(self._rows) else self._subject

    def moved(self) -> None:
        if self.scroller.row < len(self._rows):
            self.session.viewport.place(self._rows[self.scroller.row][1])

    def _threads(self) -> list[int]:
        threads = [self._subject]
        if evidence := self._evidence:
            threads += [hop.thread for hop in shown_hops(evidence)]
            threads += [holder.thread for holder in shown_holders(evidence)]
        return [thread for thread in dict.fromkeys(threads) if thread > IDLE]

    def lane_count(self, height: int) -> int:
        return min(len(self._threads()), max(height // 4 + 1, 2))

    def lanes(self, count: int) -> Sequence[int]:
        threads, story = self._threads(), self._story()
        blamed = story.blamed.thread if isinstance(story, _Story) and story.blamed else self.thread
        needed = (self.thread, self._subject, blamed)
        kept = sorted(threads, key=lambda n: needed.index(n) if n in needed else len(needed))[
            :count
        ]
        return [thread for thread in threads if thread in kept]

    def stressed(self, thread: int) -> Sequence[tuple[int, int]] | None:
        if (evidence := self._evidence) is None:
            return None
        pieces = [hop.pieces for hop in evidence.path.hops if hop.thread == thread and hop.time]
        own = [
            span
            for each in pieces
            for span in zip(each.start.tolist(), each.end.tolist(), strict=True)
        ]
        delay = evidence.delay
        if delay and not own and any(each.thread == thread for each in shown_holders(evidence)):
            return [(delay.interval.start, delay.interval.end)]
        return own

    def compose(self, width: int, height: int) -> list[Line]:
        snapshot, story = self.session.snapshot, self._story()
        self._rows = []
        if not isinstance(story, _Story):
            return wrapped(story, width) if story else wrapped("Working it out…", width, "muted")
        (subject, evidence, blamed), gap = story, [Line()] * (height > 16)
        lines = [*gap, *wrapped(self._verdict(subject), width, "bold")]
        remarks = evidence_notes(snapshot, evidence)
        if isinstance(subject, Finding) and self._is_about_a_stall:
            lines += wrapped(f"Next: {advice(snapshot, subject)}", width, "accent")
            remarks = [stack_text(snapshot, subject.blame), usual_text(snapshot, subject), *remarks]
        if hops := shown_hops(evidence):
            self._rows += [(hop.thread, _middle(hop.interval, evidence)) for hop in hops]
            actions: list[Action | None] = [partial(self._follow, hop) for hop in hops]
            roles = ["bold" if hop is blamed else "" if hop.time else "muted" for hop in hops]
            lines += [*gap, *self._table(path_sheet(snapshot, evidence), actions, roles)]
        if evidence.delay and (holders := shown_holders(evidence)):
            moment = _middle(evidence.delay.interval, evidence)
            self._rows += [(each.thread, moment) for each in holders if each.thread > IDLE]
            actions = [
                partial(self.browser.open_thread, each.thread) if each.thread > IDLE else None
                for each in holders
            ]
            sheet = holder_sheet(snapshot, evidence)
            lines += [*gap, *self._table(sheet, actions, [""] * len(holders))]
        return [*lines, *gap, *(line for text in remarks for line in wrapped(text, width, "muted"))]

    def _table(self, sheet: Sheet, actions: list[Action | None], roles: list[str]) -> list[Line]:
        heading, *rows = sheet_lines(sheet, 30)
        lines = [Line(f" {heading}", "bold").with_roles("bar")]
        for text, action, role in zip(rows, actions, roles, strict=True):
            lines.append(self.link(Line(text, role), action) if action else Line(f" {text}", role))
        return lines

    def _follow(self, hop: Hop) -> None:
        interval = hop.interval
        absence = self.session.stall_at(interval.thread, interval.start)
        if absence and hop.parent and interval.state != State.UNKNOWN:
            self.browser.open_explanation(absence)
        else:
            self.browser.open_interval(interval)


def _middle(interval: Interval, evidence: Evidence) -> int:
    return (max(interval.start, evidence.path.start) + min(interval.end, evidence.path.end)) // 2


class AbsencePage(_ExplanationPage):
    def __init__(self, browser: Browser, absence: list[Interval]) -> None:
        super().__init__(browser, absence[0].thread, "waited")
        self._absence = absence

    def _story(self) -> _Story | None:
        found = self.session.explanation("explanation", self._absence)
        return _of_absence(found) if found else None


class FindingPage(_ExplanationPage):
    def __init__(self, browser: Browser, finding: Finding) -> None:
        super().__init__(browser, finding.victims[0], "stalled")
        self._finding = finding

    def _story(self) -> _Story | None:
        session, old = self.session, self._finding
        if old.is_open and (diagnosis := session.diagnosis()):  # it has a sequel
            sequels = (new for new in diagnosis.findings if new.longest[:2] == old.longest[:2])
            self._finding = next(sequels, old)
        finding = self._finding
        return session.later(
            "finding",
            (finding.longest, finding.blame.cause),
            lambda trace: _of_finding(trace.code(), finding),
        )


class _SoughtPage(_ExplanationPage):
    """What it is about has to be found first, and the timeline then goes there."""

    _is_in_view = False

    def _seek(self, trace: Trace) -> _Story | str:
        raise NotImplementedError

    def _story(self) -> _Story | str | None:
        story = self.session.later("sought", self, self._seek)
        if isinstance(story, _Story) and not self._is_in_view:
            self._is_in_view = True
            self.session.viewport.show(story.evidence.path.start, story.evidence.path.end)
        return story


class StepPage(_SoughtPage):
    _is_about_a_stall = False

    def __init__(self, browser: Browser, run: Interval) -> None:
        super().__init__(browser, run.thread, "ran")
        self._run = run

    def _seek(self, trace: Trace) -> _Story | str:
        step = trace.step_around(self._run)
        return _of_finding(trace.code(), step) if step else "This run is too short to explain."

    def _verdict(self, subject: Explanation | Finding) -> str:
        assert isinstance(subject, Finding)
        return step_verdict(self.session.snapshot, subject, self.session.clock)


class SpanPage(_SoughtPage):
    _is_about_a_stall = False

    def __init__(self, browser: Browser, span: Span) -> None:
        super().__init__(browser, span.thread, "took so long")
        self._span, self._told = span, ""
        self.title = "where its time went"

    def _seek(self, trace: Trace) -> _Story | str:
        story = trace.explain_span(self._span)
        self._told = span_verdict(trace.snapshot, story, self.session.clock)
        return _of_finding(trace.code(), story.step) if story.step else self._told

    def _verdict(self, subject: Explanation | Finding) -> str:
        return self._told


class WorstStallPage(_SoughtPage):
    """A thread's top finding; or with none, its longest wait for a CPU."""

    def __init__(self, browser: Browser, thread: int, worst_wait: Interval | None) -> None:
        super().__init__(browser, thread, "was held up")
        self._selection, self._worst_wait = self.session.of_thread(thread), worst_wait

    def _seek(self, trace: Trace) -> _Story | str:
        snapshot, wait = trace.snapshot, self._worst_wait
        findings = trace.select(self._selection).diagnose().findings
        # A step that is little more than that wait is told more exactly by the wait.
        if findings and not (wait and wait.length >= _NEARLY_ALL * findings[0].longest.length):
            return _of_finding(trace.code(), findings[0])
        if wait:
            return _of_absence(trace.explain([wait]))
        return f"{thread_name(snapshot, self._subject)} neither stalled nor waited for a CPU here."
