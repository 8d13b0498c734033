"""Completion scripts, made from the parsers so that they cannot fall behind."""

from argparse import Action, Namespace
from collections.abc import Iterator

from perf_tui.cli.arguments import COMMANDS, parser_for


def run(arguments: Namespace) -> None:
    if arguments.shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    print("\n".join(_fish() if arguments.shell == "fish" else _bash()))


def _options(command: str) -> list[Action]:
    return [action for action in parser_for(command)._actions if action.option_strings]


def _bash() -> Iterator[str]:
    yield "_perf_tui() {"
    yield '  local word="${COMP_WORDS[COMP_CWORD]}" options="" values=""'
    yield '  case "${COMP_WORDS[1]}" in'
    for command in (*COMMANDS, ""):
        names = " ".join(name for action in _options(command) for name in action.option_strings)
        yield f'    {command or "*"}) options="{names}" ;;'
    yield "  esac"
    yield '  case "${COMP_WORDS[COMP_CWORD-1]}" in'
    choices = {a.option_strings[-1]: a.choices for c in COMMANDS for a in _options(c) if a.choices}
    for name, values in {**choices, "completion": ("bash", "zsh", "fish")}.items():
        yield f'    {name}) values="{" ".join(values)}" ;;'
    yield "  esac"
    yield f'  [ "$COMP_CWORD" = 1 ] && values="{" ".join(COMMANDS)}"'
    yield '  case "$word" in -*) values="$options" ;; esac'
    yield '  COMPREPLY=($(compgen -W "$values" -- "$word"))'
    yield "}"
    yield "complete -o default -F _perf_tui perf-tui"


def _fish() -> Iterator[str]:
    def quoted(text: str) -> str:
        return "'" + text.replace("%%", "%").replace("'", r"\'") + "'"

    for command in ("", *COMMANDS):
        if command:
            meaning = quoted(COMMANDS[command])
            yield f"complete -c perf-tui -n __fish_use_subcommand -a {command} -d {meaning}"
        when = quoted(
            f"__fish_seen_subcommand_from {command}" if command else "__fish_use_subcommand"
        )
        for action in _options(command):
            names = " ".join(
                f"-l {n[2:]}" if n[1] == "-" else f"-s {n[1]}" for n in action.option_strings
            )
            value = (
                f" -xa {quoted(' '.join(action.choices))}"
                if action.choices
                else " -r" * (action.nargs != 0)
            )
            yield f"complete -c perf-tui -n {when} {names}{value} -d {quoted(action.help or '')}"
