"""Ways to run the product from a test."""

import asyncio
import contextlib
import io
import json
import os
import resource
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from textual.geometry import Region

from perf_tui.api import make_symbolizer
from perf_tui.cli import main
from perf_tui.cli.arguments import parse_arguments
from perf_tui.cli.commands.browse import source_words
from perf_tui.cli.inputs import selection_of
from perf_tui.cli.load import load_options
from perf_tui.index import builder
from perf_tui.loading.loader import Loader
from perf_tui.loading.options import Detail, Follow, Phase
from perf_tui.ui.app import BrowserApp
from perf_tui.ui.looks import Looks
from perf_tui.ui.session import Start

ROOT = Path(__file__).parent.parent
SAMPLES, DATA = ROOT / "samples", ROOT / "tests" / "data"
SHOP = SAMPLES / "shop.data"
PERF_TUI = [sys.executable, "-m", "perf_tui"]
_PATIENCE_SECONDS = 30


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def result(*arguments):
    outcome = run(*arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def threads(path, *arguments):
    """The rows of `latency`, by tid."""
    return {row["tid"]: row for row in result("latency", path, *arguments)["threads"]}


def use_small_batches(monkeypatch, events):
    """So that a small recording crosses many segment boundaries."""
    monkeypatch.setattr(builder, "BATCH_EVENTS", events)
    monkeypatch.setattr(builder, "EVENTS_PER_OPEN_THREAD", 1)


def cap_memory():
    """AddressSanitizer reserves terabytes of addresses, so it gets a cap of its own instead."""
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


class Browser:
    """The real app under Textual's Pilot."""

    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def session(self):
        return self.app.navigator.session

    def text(self, *panels):
        shown = [self.app.panels[name] for name in panels or self.app.panels]
        return "\n".join(
            strip.text.rstrip()
            for panel in shown
            for strip in panel.render_lines(Region(0, 0, panel.size.width, len(panel.lines)))
        )

    async def until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.005)

    async def settle(self):
        """Until the file is loaded, and a frame asks for nothing more."""

        def is_done():
            was_settled = self.app.is_settled
            self.app.redraw()
            return (
                was_settled
                and self.app.is_settled
                and self.session.status.phase is not Phase.LOADING
            )

        await self.until(is_done)
        await self.pilot.pause()

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()


def browser_app(*arguments):
    parsed = parse_arguments([str(argument) for argument in arguments])
    options = load_options(parsed, Detail.RECORDS)._replace(
        follow=Follow.ALWAYS if parsed.follow else Follow.IF_UNFINISHED,
    )
    symbolizer = partial(make_symbolizer, parsed.file, parsed.symfs, parsed.kallsyms)
    start = Start(
        partial(selection_of, parsed),
        new_symbolizer=symbolizer,
        event=parsed.event,
        source_root=parsed.source,
        source=source_words(parsed),
        view=parsed.view,
        query=parsed.grep,
    )
    return BrowserApp(Loader(parsed.file, options), start, Looks(parsed.ascii, parsed.theme))


def browse(script, *arguments, size=(80, 24), settle=True):
    """Runs `await script(browser)` on `perf-tui ARGUMENTS`."""

    async def drive():
        app = browser_app(*arguments)
        async with app.run_test(size=size) as pilot:
            browser = Browser(app, pilot)
            if settle:
                await browser.settle()
            return await script(browser)

    return asyncio.run(drive())


def compare_on_screen(script, *arguments, size=(80, 24)):
    """Runs `await script(browser)` on the screen of `perf-tui diff ARGUMENTS`."""
    results = []

    async def drive(app):
        async with app.run_test(size=size) as pilot:
            await pilot.pause()
            results.append(await script(Browser(app, pilot)))

    with (
        patch("perf_tui.cli.terminal.show", lambda app: asyncio.run(drive(app))),
        patch("perf_tui.cli.terminal.take_keyboard"),
        patch("perf_tui.cli.commands.diff.sys") as system,
    ):
        system.stdout.isatty.return_value = True
        assert main(["diff", *map(str, arguments)]) == 0
    return results[0]
