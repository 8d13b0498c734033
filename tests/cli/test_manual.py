"""The manual page, the version, and what the docs show and link to."""

import re
import shlex
import shutil
import subprocess

import pytest

import perf_tui
from perf_tui.cli.arguments import COMMANDS, parser_for
from support import ROOT, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "samples/README.md"]


def test_the_installed_page_is_fresh_and_has_every_option():
    page = run("man").out
    assert page == (ROOT / "docs/perf-tui.1").read_text()
    names = {n for c in ("", *COMMANDS) for a in parser_for(c)._actions for n in a.option_strings}
    assert all(name.replace("-", "\\-") in page for name in names - {"-h", "--help"})


def test_man_shows_it_without_a_warning():
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    words = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", ROOT / "docs/perf-tui.1"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "--fail-if-worse LIMITS" in done.stdout and not done.stderr


def test_the_version_is_the_changelogs_newest_and_names_its_commit():
    newest = re.findall(r"## (.*)", (ROOT / "CHANGELOG.md").read_text())[0]
    assert re.fullmatch(rf"{newest}(\+\d+\.g[0-9a-f]+)?", perf_tui.__version__)


def test_the_readme_shows_what_diagnose_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = re.search(r"\$ perf-tui (.*?)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert run(*shlex.split(shown[1])).out.startswith(shown[2])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
