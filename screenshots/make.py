"""Renews the screenshots from the real program: python screenshots/make.py"""

import os
import re
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from support import browse, compare_on_screen  # noqa: E402

# Each has its size, and the keys that lead to it.
SHOTS = {
    "threads": ((120, 34), ""),
    "worst-wait": ((80, 24), "w"),
    "explain-delay": ((120, 32), "e"),
    "thread": ((120, 34), "enter"),
    "stalls": ((100, 22), "3"),
    "explain-sleep": ((150, 38), "d"),
    "heat": ((120, 34), "M"),
    "cpus": ((120, 34), "w + 4 down"),
    "flame": ((120, 30), "g f 6"),
}


def take(name, size, keys, path="samples/shop.data"):
    async def script(browser):
        await browser.press(*keys.split())
        return browser.app.export_screenshot()

    save(name, browse(script, path, size=size))


def take_diff(name, size, keys, *arguments):
    async def script(browser):
        await browser.pilot.press(*keys.split())
        return browser.app.export_screenshot()

    save(name, compare_on_screen(script, *arguments, size=size))


def save(name, svg):
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # they are links to the web
    svg = svg.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    (HERE / f"{name}.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    os.chdir(HERE.parent)
    for name, (size, keys) in SHOTS.items():
        take(name, size, keys)
    take("explain-chain", (150, 38), "d", "samples/nginx-node.data")
    locks = ("samples/lock-calm.data", "samples/lock-hot.data", "--comm", "worker-*")
    take_diff("diff", (110, 24), "3" + " down" * 6, *locks)
