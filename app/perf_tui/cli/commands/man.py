"""The manual page, made from the parsers so that it cannot fall behind."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

from perf_tui import __version__
from perf_tui.cli.arguments import COMMANDS, EXAMPLES, PURPOSE, parser_for

_SHARED_GROUPS = ("selection", "reading")
_DESCRIPTION = (
    "perf-tui reads the recordings of Linux perf. It says in one sentence why a program stalled, "
    "and in whose code. Without a command it browses FILE in the terminal, where ? lists the keys. "
    "It needs perf only to record."
)
_STATUSES = {
    "0": "Done, even on a partial recording.",
    "1": "A limit of diff was passed.",
    "2": "Bad usage, unreadable input, or a limit of diff that cannot be checked.",
}


def run(_: Namespace) -> None:
    print("\n".join(page_lines()))


def page_lines() -> Iterator[str]:
    browser, release = parser_for(""), __version__.partition("+")[0]
    yield f'.TH PERF\\-TUI 1 "" "perf-tui {release}" "User Commands"'
    yield from (
        ".nh",
        ".ad l",
        ".SH NAME",
        "perf\\-tui \\- browse and diagnose perf.data recordings",
    )
    yield from (".SH SYNOPSIS", *_verbatim(_usage(browser)))
    yield from (".SH DESCRIPTION", _roff(PURPOSE), ".PP", _roff(_DESCRIPTION))
    yield from (".SH OPTIONS", *_own_options(browser))
    for group in (each for each in browser._action_groups if each.title in _SHARED_GROUPS):
        yield from (
            f".SS {str(group.title).capitalize()}",
            "For every command that reads a recording.",
        )
        yield from _options(group._group_actions)
    yield ".SH COMMANDS"
    for command, meaning in COMMANDS.items():
        parser = parser_for(command)
        yield from (f".SS {command}", *_verbatim(_usage(parser)), ".PP")
        yield from (_roff(f"{meaning[0].upper()}{meaning[1:]}."), *_own_options(parser))
        yield from (".PP", "For example:", ".RS 4", *_verbatim(EXAMPLES[command]), ".RE")
    yield ".SH EXIT STATUS"
    for status, meaning in _STATUSES.items():
        yield from (".TP", status, meaning)
    yield from (".SH EXAMPLES", *_verbatim(EXAMPLES[""]))
    yield from (".SH SEE ALSO", "\\fBperf\\-record\\fR(1), \\fBperf\\-sched\\fR(1)")


def _usage(parser: ArgumentParser) -> str:
    usage = (parser.usage or "%(prog)s") % {"prog": parser.prog}
    return "\n".join(map(str.strip, usage.splitlines()))


def _own_options(parser: ArgumentParser) -> Iterator[str]:
    for group in parser._action_groups:
        yield from _options(group._group_actions * (group.title not in _SHARED_GROUPS))


def _options(actions: Iterable[Action]) -> Iterator[str]:
    for action in (each for each in actions if each.dest != "help"):
        names = ", ".join(f"\\fB{_roff(name)}\\fR" for name in action.option_strings)
        value = "|".join(action.choices or ()) or action.metavar
        yield from (".TP", f"{names} \\fI{_roff(str(value))}\\fR".strip() if value else names)
        yield _roff((action.help or "").replace("%%", "%"))


def _verbatim(text: str) -> list[str]:
    return [".nf", *map(_roff, text.splitlines()), ".fi"]


def _roff(text: str) -> str:
    """So that an option or a quote can be copied from the page."""
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")
