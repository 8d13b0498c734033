from argparse import Namespace
from collections.abc import Iterator

from perf_tui.analysis.hints import schedule_hints
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import emit
from perf_tui.errors import UserError
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import plural, shown_name
from perf_tui.present.units import duration
from perf_tui.replay.cpu_clock import calibrate
from perf_tui.replay.script import Action, scripts_of
from perf_tui.replay.stage import Stage

_OVERSHOOT = 0.15
_NOISE_NS = 7_500_000
_STOLEN_TIME = (
    "A task got well over its recorded CPU time. That happens when a hypervisor or a long "
    "interrupt takes the CPU near the task's end. Replay again, or with --repeat."
)


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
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
    means = [
        sum(each.cpu_times[task] for each in runs) // len(runs) for task in range(len(scripts))
    ]
    results = sorted(zip(scripts, means, strict=True), key=lambda pair: -pair[0].cpu_time)
    if any(
        mean - script.cpu_time > max(script.cpu_time * _OVERSHOOT, _NOISE_NS)
        for script, mean in results
    ):
        hints.append(_STOLEN_TIME)
    rows = [
        {
            "tid": script.tid,
            "comm": script.comm,
            "recorded_cpu_ns": script.cpu_time,
            "replayed_cpu_ns": mean,
        }
        for script, mean in results
    ]
    start, end = selection.span(snapshot)
    steps = [step.action for script in scripts for step in script.steps]
    links, sleeps, calibration = (
        steps.count(Action.AWAIT),
        steps.count(Action.SLEEP),
        stage.calibration,
    )

    def table() -> Iterator[str | Sheet]:
        counts = (len(scripts), "task"), (links, "wake-up"), (sleeps, "timer sleep")
        yield ", ".join(plural(count, noun) for count, noun in counts)
        yield (
            f"Calibration: reading the {calibration.clock} takes {duration(calibration.read_ns)}, "
            f"and a sleep overshoots by {duration(calibration.sleep_ns)}"
        )
        for number, each in enumerate(runs, 1):
            yield f"Run {number}: {duration(each.wall_ns)} (recorded: {duration(end - start)})"
        cells = [
            [
                ":" + shown_name(script.comm),
                str(script.tid),
                duration(script.cpu_time),
                duration(mean),
            ]
            for script, mean in results
        ]
        yield Sheet(["Task", ">TID", ">Recorded", ">Replayed"], cells, "CPU time")

    values = {
        **{"complete": snapshot.recording.complete, "calibration": calibration._asdict()},
        **{"recorded_wall_ns": end - start, "runs": [{"wall_ns": each.wall_ns} for each in runs]},
        **{"wakeup_links": links, "timer_sleeps": sleeps, "threads": rows},
    }
    emit(arguments, values, hints, table, rows, [*rows[0]])
