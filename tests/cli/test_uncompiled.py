"""Without a compiled core, a large load says once how to get one."""

import pytest

from perf_tui.cli import load
from perf_tui.loading import options, pacing
from support import SHOP, browse, run


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(options, "IS_COMPILED", False)
    monkeypatch.setattr(pacing, "_UPDATE_SECONDS", 1e-9)
    load._say_once.cache_clear()


def test_a_small_load_says_nothing(uncompiled):
    assert "uncompiled" not in run("latency", SHOP)[2]


def test_two_large_loads_say_it_once(uncompiled, monkeypatch):
    monkeypatch.setattr(options, "_LARGE_BYTES", 1000)
    status, output, notes = run("diff", SHOP, SHOP, "--json")
    assert (status, notes.count(options.UNCOMPILED)) == (0, 1) and "uncompiled" not in output


def test_a_compiled_one_says_nothing(uncompiled, monkeypatch):
    monkeypatch.setattr(options, "_LARGE_BYTES", 1000)
    monkeypatch.setattr(options, "IS_COMPILED", True)
    assert "uncompiled" not in run("latency", SHOP)[2]


def test_the_browser_says_it_too(uncompiled, monkeypatch):
    monkeypatch.setattr(options, "_LARGE_BYTES", 1000)

    async def script(user):
        assert "runs uncompiled" in user.text("footer")

    browse(script, SHOP)
