from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from perf_tui.analysis.hints import other_events, profile_hints, schedule_hints
from perf_tui.analysis.profile.call_tree import flame_tree, with_addresses_merged
from perf_tui.analysis.profile.headline import Measure
from perf_tui.analysis.profile.wait_reasons import without_plumbing
from perf_tui.api import Detail
from perf_tui.cli.inputs import Input, open_input
from perf_tui.cli.output import print_hints, refuse_to_overwrite_recording, write_lines
from perf_tui.errors import UserError
from perf_tui.export.chrome import chrome_lines
from perf_tui.export.flame_svg import flame_svg
from perf_tui.export.folded import folded_lines
from perf_tui.present.title import amount_text, titles

_FORMAT_OF_SUFFIX = {".svg": "svg", ".json": "chrome"}


def run(arguments: Namespace) -> None:
    output = Path(arguments.output) if arguments.output not in (None, "-") else None
    kind = arguments.format or _FORMAT_OF_SUFFIX.get(output.suffix if output else "", "folded")
    if output:
        refuse_to_overwrite_recording(output, arguments.file)
    given = open_input(arguments, Detail.SCHEDULE if kind == "chrome" else Detail.SAMPLES)
    snapshot, selection = given.snapshot, given.selection
    if kind == "chrome":
        lines, hints = chrome_lines(given), schedule_hints(snapshot, selection)
    else:
        measure = given.measure(arguments.event, not arguments.no_offcpu)
        lines = _stack_lines(given, measure, kind)
        hints = profile_hints(snapshot, selection) + other_events(snapshot, measure)
    if output is None:
        write_lines(lines)
    else:
        try:
            with output.open("w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in lines)
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}.") from error
    print_hints(given.hints() + hints)


def _stack_lines(given: Input, measure: Measure, kind: str) -> Iterator[str]:
    snapshot, arguments = given.snapshot, given.arguments
    title = given.headline(measure)
    stacks = given.profile(title)
    if arguments.only:
        stacks = stacks.where(stacks.is_off_cpu == (arguments.only == "off"))
    if not arguments.all_frames:
        stacks = without_plumbing(stacks)
    stacks = with_addresses_merged(stacks)
    if kind == "folded":
        return folded_lines(stacks)
    return flame_svg(
        flame_tree(stacks), titles(title)[0], lambda weight: amount_text(title, snapshot, weight)
    )
