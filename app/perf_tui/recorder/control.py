"""perf's control pipe. It came in 5.10, and has answered `ping` since 5.12."""

import os
import select
from contextlib import suppress
from pathlib import Path


def is_readable(descriptor: int, seconds: float) -> bool:
    """`select` refuses a descriptor above 1023."""
    watched = select.poll()
    watched.register(descriptor, select.POLLIN)
    return bool(watched.poll(1000 * seconds))


class Control:
    """Two FIFOs, because perf opens those at both ends and keeps them from the workload.

    When a plain pipe's other end dies, perf 6.1 can give up without finishing its file.
    """

    def __init__(self, folder: Path) -> None:
        paths = folder / "control", folder / "acks"
        for path in paths:
            os.mkfifo(path)
        self._commands, self._acks = (os.open(path, os.O_RDWR | os.O_NONBLOCK) for path in paths)
        self.option = f"--control=fifo:{paths[0]},{paths[1]}"

    @property
    def is_read(self) -> bool:
        """Whether perf has taken all that was sent."""
        return not is_readable(self._commands, 0)

    def send(self, command: str) -> None:
        with suppress(BlockingIOError):
            os.write(self._commands, f"{command}\n".encode())

    def is_answered(self, seconds: float) -> bool:
        return is_readable(self._acks, seconds) and bool(os.read(self._acks, 4096))

    def close(self) -> None:
        os.close(self._commands)
        os.close(self._acks)
