"""Python prefers a compiled module to its source, so a stale one would be tested in its place."""

from pathlib import Path

import pytest

import perf_parsers
from perf_parsers.native.hash_table import IS_COMPILED
from support import ROOT


@pytest.mark.skipif(not IS_COMPILED, reason="the core is uncompiled")
@pytest.mark.skipif(
    not Path(perf_parsers.__file__).is_relative_to(ROOT / "parsers"),
    reason="an installed copy is in use",
)
def test_no_compiled_module_is_older_than_its_source():
    built = [path for root in ("app", "parsers") for path in (ROOT / root).rglob("*.so")]
    stale = []
    for path in built:
        name = path.name.partition(".")[0]
        sources = [path.with_name(name + suffix) for suffix in (".py", ".pxd")]
        if name != "_cython" and any(  # that one is Cython's own, and has no source here
            not source.exists() or source.stat().st_mtime > path.stat().st_mtime
            for source in sources
        ):
            stale.append(str(path.relative_to(ROOT)))
    assert built and not stale, (
        "Remove these if their source is gone; else run: python setup.py build_ext --inplace"
    )
