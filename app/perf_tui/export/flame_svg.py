"""A flame graph in one SVG file, with zoom and search.

It grows downwards: otherwise one deep, thin stack would leave the first screen empty.
"""

import zlib
from collections.abc import Callable, Iterator
from html import escape

from perf_tui.analysis.profile.call_tree import Node
from perf_tui.present.diff import CHANGE_WORDS, change_level
from perf_tui.present.text import cut, shown_name
from perf_tui.present.title import STATE_WORDS

_WIDTH, _MARGIN, _ROW, _HEAD, _LETTER = 1200, 10, 17, 62, 7.3
_LEAST_PIXELS = 0.1
_HELP = "Click a frame to zoom, and the top row to go back"
_HUES = (28, 340, 290, 210, 255, 195)
# Names reach the script only as the text of elements, never as code.
_SCRIPT = """
const frames = [...document.querySelectorAll("g.f")].map(g => ({
  g, box: g.querySelector("rect"), label: g.querySelector("text"),
  name: g.querySelector("desc").textContent, x: +g.dataset.x, w: +g.dataset.w}));
function zoom(to) {
  for (const f of frames) {
    const left = Math.max(f.x, to.x), right = Math.min(f.x + f.w, to.x + to.w);
    const x = MARGIN + (left - to.x) / to.w * SPAN, width = (right - left) / to.w * SPAN;
    f.g.style.display = width > 0.01 ? "" : "none";
    f.box.setAttribute("x", x);
    f.box.setAttribute("width", Math.max(width, 0));
    f.label.setAttribute("x", x + 3);
    const room = Math.floor((width - 6) / LETTER);
    const shown = f.name.length > room ? f.name.slice(0, room - 1) + "\\u2026" : f.name;
    f.label.textContent = room < 3 ? "" : shown;
  }
}
frames.forEach(f => f.g.onclick = () => zoom(f));
document.getElementById("search").onclick = () => {
  const wanted = prompt("Highlight the frames whose name contains:") || "";
  frames.forEach(f => f.g.classList.toggle("hit", wanted !== "" && f.name.includes(wanted)));
};
"""


def _text(text: str) -> str:
    """In ASCII, so that the file is right whatever the encoding of standard output."""
    return escape(text, quote=False).encode("ascii", "xmlcharrefreplace").decode()


def _colour(state: int, name: str = "") -> str:
    shade = zlib.crc32(name.encode()) % 16
    return f"hsl({_HUES[state] + shade - 8},75%,{66 + shade // 2}%)"


def _change_colour(level: int) -> str:
    return f"hsl({0 if level > 0 else 215},{85 * bool(level)}%,{92 - 9 * abs(level)}%)"


def _legend(root: Node, boxes: list[tuple[Node, int, float]]) -> dict[str, str]:
    if root.baseline is not None:
        return {word: _change_colour(level) for level, word in CHANGE_WORDS.items()}
    states = sorted({node.state for node, depth, _ in boxes if depth > 1})
    return {STATE_WORDS[state]: _colour(state) for state in states}


def _boxes(root: Node) -> Iterator[tuple[Node, int, float]]:
    pending = [(root, 0, 0.0)] if root.weight else []
    while pending:
        node, depth, left = pending.pop()
        yield node, depth, left
        for child in node.children:
            if child.weight / root.weight * _WIDTH >= _LEAST_PIXELS:
                pending.append((child, depth + 1, left))
            left += child.weight / root.weight


def flame_svg(root: Node, title: str, amount: Callable[[float], str]) -> Iterator[str]:
    boxes, span = list(_boxes(root)), _WIDTH - 2 * _MARGIN
    height = _HEAD + _ROW * (1 + max((depth for _, depth, _ in boxes), default=0)) + _MARGIN
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}">'
    yield "<style>text{font:12px monospace;fill:#111;white-space:pre}.f,#search{cursor:pointer}"
    yield ".f rect{stroke:#fff;stroke-width:.5}.hit rect{fill:#6f6}</style>"
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield f'<text x="{_MARGIN}" y="22" style="font-weight:bold">{_text(shown_name(title))}</text>'
    yield f'<text id="search" x="{_WIDTH - _MARGIN}" y="22" text-anchor="end">[search]</text>'
    yield f'<text x="{_WIDTH - _MARGIN}" y="44" text-anchor="end">{_HELP}</text>'
    for place, (word, colour) in enumerate(_legend(root, boxes).items()):
        key_x = _MARGIN + place * 110
        yield f'<rect x="{key_x}" y="34" width="12" height="12" fill="{colour}"/>'
        yield f'<text x="{key_x + 17}" y="44">{word}</text>'
    for node, depth, left in boxes:
        name, share = shown_name(node.name), node.weight / root.weight
        x, y = _MARGIN + left * span, _HEAD + _ROW * depth
        room = int((share * span - 6) / _LETTER)
        label = cut(name, room) if room >= 3 else ""
        doing = f", {STATE_WORDS[node.state]}" if depth > 1 else ""
        tip = f"{name} ({amount(node.weight)}, {share:.2%}{doing})"
        colour = _colour(node.state, name) if depth > 1 else "#ddd"
        if node.baseline is not None:
            tip += f"; before: {amount(node.baseline)}"
            colour = _change_colour(change_level(node.baseline, node.weight))
        yield (
            f'<g class="f" data-x="{left:.8f}" data-w="{share:.8f}">'
            f"<desc>{_text(name)}</desc><title>{_text(tip)}</title>"
            f'<rect x="{x:.2f}" y="{y}" width="{share * span:.2f}" height="{_ROW}" '
            f'fill="{colour}"/>'
            f'<text x="{x + 3:.2f}" y="{y + 12}">{_text(label)}</text></g>'
        )
    constants = f"const MARGIN = {_MARGIN}, SPAN = {span}, LETTER = {_LETTER};"
    yield f"<script><![CDATA[{constants}{_SCRIPT}]]></script></svg>"
