import difflib
import os
import sys
from argparse import Namespace
from functools import partial

from perf_tui.api import Detail, Follow, Loader, make_symbolizer
from perf_tui.cli.arguments import COMMANDS
from perf_tui.cli.load import load_options, without_blas_threads
from perf_tui.errors import UserError
from perf_tui.present.units import seconds

_PATH_OPTIONS = ("symfs", "kallsyms", "vmlinux", "formats", "source")


def run(arguments: Namespace) -> int:
    path = arguments.file
    if (
        not os.path.exists(path)
        and (meant := difflib.get_close_matches(path, COMMANDS, 1, 0.75))
        and not arguments.follow
    ):
        raise UserError(f"There is no file or command {path!r}. Did you mean: perf-tui {meant[0]}")
    loader = None
    if sys.stdout.isatty():
        follow = Follow.ALWAYS if arguments.follow else Follow.IF_UNFINISHED
        loader = Loader(path, load_options(arguments, Detail.RECORDS)._replace(follow=follow))
        loader.read_ahead()  # beside the imports, which take half a second
    with without_blas_threads():
        from perf_tui.cli.inputs import name_sources, open_input, selection_of
    if loader is None:
        from perf_tui.cli.summary import print_summary

        print_summary(
            open_input(arguments, Detail.SAMPLES), arguments.event, not arguments.no_offcpu
        )
        return 0

    from perf_tui.cli.terminal import browse
    from perf_tui.ui.session import Progress, Start

    progress = Progress()
    sources = name_sources(arguments, progress.tell)
    start = Start(
        partial(selection_of, arguments),
        new_symbolizer=partial(make_symbolizer, path, **sources),
        notices=lambda: sources["debuginfod"].failures if arguments.debuginfod else [],
        progress=progress,
        event=arguments.event,
        with_off_cpu=not arguments.no_offcpu,
        source_root=arguments.source,
        source=source_words(arguments),
        view=arguments.view,
        query=arguments.grep,
    )
    return browse(loader, start, arguments)


def source_words(arguments: Namespace) -> tuple[str, ...]:
    """The arguments that read the same recording in the same way, from any folder."""
    if arguments.file == "-":
        return ()
    paths = {name: getattr(arguments, name) for name in _PATH_OPTIONS}
    words = [f"--{name}={os.path.abspath(path)}" for name, path in paths.items() if path]
    words += [f"--span={name}={','.join(filter(None, rest))}" for name, *rest in arguments.span]
    words += [f"--switch-bit={arguments.switch_bit}"] * bool(arguments.switch_bit)
    if (span := arguments.time) and not span.is_percent:
        ends = ("" if time is None else seconds(time, 9) for time in span[:2])
        words.append(f"--time={','.join(ends)}")
    return (os.path.abspath(arguments.file), *words)
