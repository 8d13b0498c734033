from argparse import Namespace

from perf_tui.analysis.profile.code_sites import binary_shares
from perf_tui.cli.inputs import Input, selection_of
from perf_tui.cli.load import load_options, start_loading
from perf_tui.cli.output import emit
from perf_tui.loading.options import Detail
from perf_tui.present.info import info_hints, info_sheets, info_values


def run(arguments: Namespace) -> None:
    # Its counts, and whether the recording is complete, are of the whole file.
    options = load_options(arguments, Detail.SAMPLES)._replace(stops_after_range=False)
    snapshot = start_loading(arguments.file, options)()
    given = Input(arguments.file, snapshot, selection_of(arguments, snapshot), arguments)
    values = info_values(snapshot, binary_shares(snapshot, given.selection, given.symbolizer))
    emit(
        arguments,
        {"complete": snapshot.recording.complete, **values},
        given.hints() + info_hints(snapshot, given.path),
        lambda: info_sheets(snapshot, values),
        values["events"],
        ("name", "samples", "sig_data", "sigtrap"),
    )
