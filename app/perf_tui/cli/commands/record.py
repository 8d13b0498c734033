import shlex
import signal
import sys
import time
from argparse import Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path

from perf_tui.analysis.explain import explain
from perf_tui.analysis.history import History, Interval
from perf_tui.analysis.selection import Selection
from perf_tui.analysis.trigger import long_wait
from perf_tui.cli.inputs import make_symbolizer
from perf_tui.cli.keyboard import single_keys
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.loader import Loader
from perf_tui.loading.options import Detail, Follow, LoadOptions, Phase, Status
from perf_tui.present.text import safe
from perf_tui.present.units import duration, size
from perf_tui.present.verdict import verdict
from perf_tui.recorder.perf import Perf
from perf_tui.recorder.plans import LEAST_ROTATED_BYTES, Request
from perf_tui.sources.files import rotated_pieces

_AFTERMATH_SECONDS = 1.0
_AFTERMATH_PIECES = 2  # any more, and perf might delete the piece that holds the wait
_WATCHED_NS = 20_000_000_000
_POLL_SECONDS = 0.1
_LOG_LINES = 10


def run(arguments: Namespace) -> int:
    if not (arguments.all_cpus or arguments.pid or arguments.workload):
        raise UserError("Say what to record: -a, -p PID, or -- COMMAND.")
    if arguments.output == "-":
        raise UserError("record writes a file. For a pipe, run: perf record -o - … | perf-tui -")
    if not Path(arguments.output).name or Path(arguments.output).name == "..":
        raise UserError(f"{arguments.output!r} is a folder. Name a file with -o.")
    if arguments.stop_on_delay and 0 < (arguments.max_size or 0) < LEAST_ROTATED_BYTES:
        raise UserError(
            f"--stop-on-delay needs a --max-size of {size(LEAST_ROTATED_BYTES)} or more."
        )
    request = Request(
        Path(arguments.output),
        pids=arguments.pid,
        command=tuple(arguments.workload),
        light=arguments.light,
        max_size=arguments.max_size,
        rotate=bool(arguments.stop_on_delay),
        flight=arguments.flight,
        extra=tuple(arguments.perf_options),
    )
    has_screen = sys.stdout.isatty() and not arguments.no_tui
    if has_screen:
        # Before perf starts, so that the import does not compete with the workload.
        from perf_tui.cli.terminal import take_keyboard

        take_keyboard()
    earlier = set(rotated_pieces(request.output))
    for name in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, signal.default_int_handler)
    status = 0
    with Perf(request, owns_terminal=not has_screen) as perf:
        _say(f"Running: {perf.command_line}", perf.missing)
        if arguments.duration:
            perf.stop_in(arguments.duration / 1e9)
        recording = _Recording(perf, arguments)
        try:
            if arguments.flight:
                recording.fly(has_screen, earlier)
            elif has_screen:
                status = recording.browse(arguments.output, Follow.ALWAYS)
            else:
                recording.wait()
                status = perf.status
        except KeyboardInterrupt:
            pass
    _say_what_was_kept(
        perf, [path for path in rotated_pieces(request.output) if path not in earlier]
    )
    return status


class _Recording:
    def __init__(self, perf: Perf, arguments: Namespace) -> None:
        self._perf, self._arguments = perf, arguments
        family = None if arguments.all_cpus else perf.workload
        self._selection = Selection(arguments.pid, arguments.tid, arguments.comm, family=family)
        self._caught: Interval | None = None

    def _loader(self, path: str, follow: Follow, detail: Detail) -> Loader:
        arguments = self._arguments
        watched = max(_WATCHED_NS, 4 * arguments.stop_on_delay) if arguments.stop_on_delay else None
        options = LoadOptions(detail, follow, window=arguments.window or watched)
        return Loader(path, options, lambda: self._perf.written_until)

    def _watch(self, loader: Loader, snapshot: Snapshot, is_final: bool) -> Interval | None:
        perf, least = self._perf, self._arguments.stop_on_delay
        if least and not self._caught:
            until = loader.complete_until
            self._caught = long_wait(snapshot, self._selection, least, is_final, until)
        if self._caught:
            is_at_risk = _pieces_since(perf.request.output, self._caught.start) >= _AFTERMATH_PIECES
            perf.stop_in(0 if is_at_risk else _AFTERMATH_SECONDS)
        return self._caught

    def browse(self, path: str, follow: Follow) -> int:
        from perf_tui.cli.terminal import browse
        from perf_tui.ui.session import Start

        loader = self._loader(path, follow, Detail.RECORDS)
        start = Start(
            lambda _: self._selection,
            new_symbolizer=partial(make_symbolizer, path),
            recorded_with=f"Recorded with: {self._perf.command_line}",
            missing=self._perf.missing,
            watch=partial(self._watch, loader),
        )
        return browse(loader, start, self._arguments)

    def wait(self) -> None:
        path, least = self._arguments.output, self._arguments.stop_on_delay
        if least:
            _say(f"Waiting for a delay of {duration(least)}. Ctrl-C stops.")
            loader = self._loader(path, Follow.UNTIL_FINISHED, Detail.SAMPLES)

            def listener(status: Status, snapshot: Snapshot | None) -> None:
                if snapshot:
                    self._watch(loader, snapshot, status.phase is not Phase.LIVE)

            snapshot = loader.run(listener)
            wait = (
                self._caught
                and snapshot
                and History(snapshot).at(self._caught.thread, self._caught.start)
            )
            if snapshot and wait:
                print(safe(verdict(snapshot, explain(snapshot, make_symbolizer(path), [wait]))))
            else:
                _say(f"No selected thread waited for {duration(least)}.")
        while self._perf.is_running:
            time.sleep(_POLL_SECONDS)

    def fly(self, has_screen: bool, seen: set[Path]) -> None:
        """Events stay in the kernel's ring buffers, and perf sleeps, until a dump."""
        perf, seen = self._perf, set(seen)
        signal.signal(signal.SIGUSR2, lambda *_: perf.dump())
        keys = "Press Enter to dump and look, or q to stop. " if has_screen else ""
        _say(f"Flight recorder is on. {keys}To dump from elsewhere: kill -USR2 {perf.pid}")
        while dumps := self._await_dumps(has_screen, seen):
            seen.update(dumps)
            _say(*(f"Dumped {dump}" for dump in dumps))
            if has_screen:
                self.browse(str(dumps[-1]), Follow.NO)
                _say(f"Still recording. {keys}" * perf.is_running)

    def _await_dumps(self, has_keys: bool, seen: set[Path]) -> list[Path]:
        """Empty if it is time to stop."""
        perf = self._perf
        with single_keys(has_keys) as keyboard:
            while True:
                was_running = perf.is_running  # it dumps once more as it ends
                dumps = sorted(set(rotated_pieces(perf.request.output)) - seen)
                if dumps or not was_running:
                    return dumps
                if (key := keyboard(_POLL_SECONDS)) == "q":
                    return []
                if key:
                    perf.dump()


def _pieces_since(output: Path, moment: int) -> int:
    """How many pieces perf has finished since this time on the recording's clock."""
    then, count = moment + time.time_ns() - time.monotonic_ns(), 0
    for piece in rotated_pieces(output):
        with suppress(FileNotFoundError):
            count += piece.stat().st_mtime_ns >= then
    return count


def _say(*lines: str) -> None:
    for line in filter(None, lines):
        with suppress(OSError):  # the terminal has gone, but the recording has to be finished
            # In one write, or the workload's own output can land before the line's end.
            print(safe(line) + "\n", end="", file=sys.stderr, flush=True)


def _say_what_was_kept(perf: Perf, pieces: list[Path]) -> None:
    output = perf.request.output
    lines = perf.log.read_text(errors="replace").splitlines() if perf.log.exists() else []
    said = [line for line in lines if line.strip() and not line.startswith("[ perf record:")]
    if len(said) > _LOG_LINES:
        _say(f"The last of the output, all of which is in {perf.log}:")
    else:
        perf.log.unlink(missing_ok=True)
    _say(*said[-_LOG_LINES:])
    kept = pieces or [path for path in [output] if path.exists()]
    if not kept:
        raise UserError("perf left no recording.")
    total = sum(
        file.stat().st_size
        for path in kept
        for file in (path.iterdir() if path.is_dir() else [path])
    )
    opened = kept[-1] if kept and perf.request.flight else output
    count = f" in {len(kept)} files" if len(kept) > 1 else ""
    pids = ",".join(str(pid) for pid in (*perf.request.pids, perf.workload) if pid)
    command = shlex.join(["perf-tui", str(opened)])
    _say(f"Recorded {size(total)}{count}. Open it with: {command}")
    if pids:
        _say(f"To select only the target process, add: --pid {pids}")
