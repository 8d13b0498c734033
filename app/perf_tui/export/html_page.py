"""The findings as one page. It has no script, and loads nothing."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

import numpy as np

from perf_tui import __version__
from perf_tui.export.report import NamedStack, Report, Section
from perf_tui.index.states import State
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import safe
from perf_tui.present.units import duration, percent
from perf_tui.present.verdict import Clock
from perf_tui.present.waterfall import Step

_SLOTS, _SHADES = 400, 8
_MOST_INDENT = 6
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8883; --muted: #6b7280 }
@media (prefers-color-scheme: dark) { :root { --muted: #a3aab5 } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h1 { font-size: 1.4rem; margin: 0 }
h2 { font-size: 1.1rem; font-weight: 600 }
section, footer { border-top: 1px solid var(--faint); margin-top: 1.5rem }
.muted, th, footer, small { color: var(--muted); font-weight: normal }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: .5rem 0; font-variant-numeric: tabular-nums }
td, th { padding: .15rem 1rem .15rem 0; text-align: left; white-space: nowrap }
.number { text-align: right }
.where { white-space: normal; min-width: 12rem }
.waterfall { width: 100% }
.when { width: 38%; min-width: 16rem; padding-right: 0 }
.when div { display: flex; justify-content: space-between }
.blamed { font-weight: 700 }
svg { display: block; width: 100%; height: 1rem; background: var(--faint); overflow: visible }
rect { fill: currentColor }
line { stroke: CanvasText; stroke-width: 2; vector-effect: non-scaling-stroke }
.running { color: #1f9d55 } .preempted { color: #e5484d } .woken { color: #c98a00 }
.sleeping { color: #4c86d6 } .blocked { color: #a35fd6 } .unknown { color: #888 }
details { margin: .3rem 0 } summary { cursor: pointer }
ol { font: 13px/1.45 ui-monospace, monospace; list-style: none; margin: .3rem; padding-left: 1rem }
.next { border-left: 3px solid #1f9d55; padding-left: .8rem }
</style>"""


def html_lines(report: Report) -> Iterator[str]:
    yield f"{_HEAD}<title>{_text(report.title)}</title></head><body>"
    yield f'<h1>{_text(report.title)}</h1><div class="muted">{_text(report.facts)}</div>'
    for number, section in enumerate(report.sections, 1):
        yield f'<section id="finding-{number}"><h2>{number}. {_text(section.verdict)}</h2>'
        yield from _waterfall(section, report.clock)
        yield from _table(section.holders) if section.holders else ()
        yield from (f"<p>{_text(note)}</p>" for note in section.notes)
        if section.advice:
            yield f'<p class="next"><b>Next:</b> {_text(section.advice)}</p>'
        yield from (_stack(each, is_open=not n) for n, each in enumerate(section.stacks))
        yield "</section>"
    yield "<footer>"
    yield from (f"<p>{_text(note)}</p>" for note in report.closing)
    if report.sections:
        yield "<p>A row's thread waited for those indented under it. A tick marks its wake-up.</p>"
    yield f"<p>Written by perf-tui {__version__}.</p></footer></body></html>"


def _text(text: str) -> str:
    return escape(safe(text))


def _waterfall(section: Section, clock: Clock) -> Iterator[str]:
    path = section.path
    axis = f"<span>{clock(path.start)}</span><span>+{duration(path.end - path.start)}</span>"
    yield '<div class="wide"><table class="waterfall"><tr><th>Thread<th>State<th>Where'
    yield f'<th class="number">Time<th class="number">Share<th class="when"><div>{axis}</div>'
    for step, name in zip(section.steps, section.names, strict=True):
        colour = State.NAMES[step.state]
        yield (
            f'<tr class="{"blamed" * step.is_blamed}">'
            f'<td style="padding-left:{min(step.depth, _MOST_INDENT)}em">{_text(name)}'
            f'<td class="{colour}">{step.state_text}<td class="where">{_text(step.doing)}'
            f'<td class="number">{duration(step.time)}'
            f'<td class="number">{percent(path.percent(step.time)) * step.is_own_time}'
            f'<td class="when {colour}">{_bar(step, path.start, path.end)}'
        )
    yield "</table></div>"


def _bar(step: Step, start: int, end: int) -> str:
    """A slot is as strong as the share of it that the step has."""
    edges = start + np.linspace(0, end - start, _SLOTS + 1).astype(np.int64)
    shades = np.ceil(_SHADES * step.coverage.between(edges) / np.diff(edges).clip(1))
    shapes, left = [], 0
    for shade, slots in groupby(shades.clip(max=_SHADES).tolist()):
        width = len(list(slots))
        box = f'<rect x="{left}" width="{width}" height="1" opacity="{shade / _SHADES:g}"/>'
        shapes += [box] * bool(shade)
        left += width
    if step.hop and step.hop.children:
        x = edges[1:].searchsorted(step.hop.woken_at) + 1
        shapes.append(f'<line x1="{x}" x2="{x}" y1="0" y2="1.6"/>')
    return f'<svg viewBox="0 0 {_SLOTS} 1" preserveAspectRatio="none">{"".join(shapes)}</svg>'


def _table(sheet: Sheet) -> Iterator[str]:
    kinds = ["number" * heading.startswith(">") for heading in sheet.headings]
    names = [heading.lstrip(">") for heading in sheet.headings]
    yield '<div class="wide"><table>'
    for tag, row in (("th", names), *(("td", row) for row in sheet.rows)):
        cells = zip(kinds, row, strict=True)
        yield "<tr>" + "".join(f'<{tag} class="{kind}">{_text(cell)}' for kind, cell in cells)
    yield "</table></div>"


def _stack(stack: NamedStack, is_open: bool) -> str:
    frames = "".join(
        f'<li class="{"blamed" * (frame == stack.blamed)}">{_text(frame.name)} '
        f"<small>{_text(frame.binary.name)}</small>"
        for frame in stack.frames
    )
    summary = f"<summary>Stack of {_text(stack.title)}</summary>"
    return f"<details{' open' * is_open}>{summary}<ol>{frames}</ol></details>"
