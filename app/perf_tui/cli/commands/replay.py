from argparse import Namespace
from collections.abc import Iterator

from perf_tui.analysis.hints import schedule_hints
from perf_tui.cli.inputs import open_input
from perf_tui.cli.output import emit
from perf_tui.errors import UserError
from perf_tui.loading.options import Detail
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import plural, shown_name
from perf_tui.present.units import duration
from perf_tui.replay.cpu_clock import calibrate
from perf_tui.replay.script import Action, scripts_of
from perf_tui.replay.stage import Stage


def run(arguments: Namespace) -> None:
    given = open_input(arguments, Detail.SCHEDULE)
    snapshot, selection = given.snapshot, given.selection
    hints = given.hints() + schedule_hints(snapshot, selection)
    scripts = scripts_of(snapshot, selection)
    if not scripts:
        raise UserError(
            " ".join(["No selected thread ran, so there is nothing to replay.", *hints])
        )
    stage = Stage(scripts, calibrate(), not arguments.no_priority, not arguments.no_affinity)
    runs = [stage.perform() for _ in range(arguments.repeat)]
    if any(each.priorities_refused for each in runs):
        hints.append("Some priorities were not permitted. Run as root, or with CAP_SYS_NICE.")
    rows = [
        {
            **{"tid": script.tid, "comm": script.comm, "recorded_cpu_ns": script.cpu_time},
            "replayed_cpu_ns": sum(each.cpu_times[task] for each in runs) // len(runs),
        }
        for task, script in sorted(enumerate(scripts), key=lambda pair: -pair[1].cpu_time)
    ]
    start, end = selection.span(snapshot)
    steps = [step.action for script in scripts for step in script.steps]
    links, sleeps, calibration = (
        steps.count(Action.AWAIT),
        steps.count(Action.SLEEP),
        stage.calibration,
    )

    def table() -> Iterator[str | Sheet]:
        yield f"{plural(len(scripts), 'task')}, {plural(links, 'wake-up')}, {plural(sleeps, 'timer sleep')}"
        yield (
            f"Calibration: reading the {calibration.clock} takes {duration(calibration.read_ns)}, "
            f"and a sleep overshoots by {duration(calibration.sleep_ns)}"
        )
        for number, each in enumerate(runs, 1):
            yield f"Run {number}: {duration(each.wall_ns)} (recorded: {duration(end - start)})"
        cells = [
            [
                ":" + shown_name(str(row["comm"])),
                str(row["tid"]),
                duration(recorded),
                duration(replayed),
            ]
            for row, recorded, replayed in (
                (r, r["recorded_cpu_ns"], r["replayed_cpu_ns"]) for r in rows
            )
        ]
        yield Sheet(["Task", ">TID", ">Recorded", ">Replayed"], cells, "CPU time")

    values = {
        **{"complete": snapshot.recording.complete, "calibration": calibration._asdict()},
        **{"recorded_wall_ns": end - start, "runs": [{"wall_ns": each.wall_ns} for each in runs]},
        **{"wakeup_links": links, "timer_sleeps": sleeps, "threads": rows},
    }
    emit(arguments, values, hints, table, rows)
