"""The recorded command. It is forked first, and held back until the recorder is ready."""

import os
import signal
from collections.abc import Mapping
from contextlib import suppress

from perf_tui.errors import UserError


class Workload:
    def __init__(self, command: tuple[str, ...], environment: Mapping[str, str]) -> None:
        self._name = command[0]
        self.status: int | None = None  # as a shell would give it
        held, self._go = os.pipe()
        self._errors, complaining = os.pipe()
        if not (pid := os.fork()):
            try:
                os.close(self._go)
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                    signal.signal(number, signal.SIG_DFL)
                if os.read(held, 1):
                    os.execvpe(command[0], command, environment)
            except OSError as error:
                os.write(complaining, str(error.strerror).encode())
            finally:
                os._exit(127)
        self.pid = pid
        os.close(held)
        os.close(complaining)

    def release(self) -> None:
        with suppress(BrokenPipeError):  # Ctrl-C has ended it
            os.write(self._go, b"g")
        if error := os.read(self._errors, 4096):
            raise UserError(f"Cannot run {self._name}: {error.decode()}.")

    def has_ended(self, waits: bool = False) -> bool:
        if self.status is None:
            pid, status = os.waitpid(self.pid, 0 if waits else os.WNOHANG)
            if pid:
                code = os.waitstatus_to_exitcode(status)
                self.status = 128 - code if code < 0 else code
        return self.status is not None

    def terminate(self) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGTERM)
