"""debuginfod's cache, which gdb and perf share, and its servers."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from perf_parsers.elf.file import Elf
from perf_parsers.errors import FormatError
from perf_tui.errors import UserError
from perf_tui.writing import Access, Draft

# As in debuginfod-client-config(7): a server has this long for so many bytes.
_TIMEOUT_SECONDS, _LEAST_BYTES = 90, 100 << 10
_PROGRESS_SECONDS = 2
_PIECE_BYTES = 1 << 16
_MIB = 1 << 20


def _cache() -> Path:
    older = Path(os.path.expanduser("~/.debuginfod_client_cache"))
    usual = Path(os.environ.get("XDG_CACHE_HOME") or older.with_name(".cache"), "debuginfod_client")
    return Path(
        os.environ.get("DEBUGINFOD_CACHE_PATH") or (older if os.path.isdir(older) else usual)
    )


def cached_files(build_id: bytes, kind: str) -> list[Path]:
    """`kind` is "debuginfo" or "executable". An empty file only says that no server had one."""
    path = _cache() / build_id.hex() / kind
    return [path] if os.path.isfile(path) and path.stat().st_size else []


def _limit(variable: str, default: int = 0) -> int | None:
    """Zero or less is no limit."""
    found = re.match(r"\s*[-+]?\d{1,18}", os.environ.get(variable, ""))
    return max(int(found[0]) if found else default, 0) or None


class Debuginfod:
    """Fetches from the servers in DEBUGINFOD_URLS. One that fails is not asked again."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self.failures: list[str] = []
        self._tell = tell
        # The list may also have settings, such as ima:enforcing.
        words = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._servers = [word for word in words if word.startswith(("http://", "https://"))]
        if not self._servers:
            raise UserError(
                "--debuginfod needs a server in DEBUGINFOD_URLS, such as your distribution's."
            )
        self._asked: set[tuple[bytes, str]] = set()

    def fetch(self, build_id: bytes, kind: str, name: str) -> Iterator[Path]:
        """The file in the cache, if a server has it."""
        from http.client import HTTPException  # slow to import
        from urllib.error import HTTPError

        if (build_id, kind) in self._asked:
            return
        self._asked.add((build_id, kind))
        target = _cache() / build_id.hex() / kind
        for server in list(self._servers):
            url = f"{server.rstrip('/')}/buildid/{build_id.hex()}/{kind}"
            try:
                self._save(url, target, build_id, name)
            except (HTTPError, FormatError) as error:
                if getattr(error, "code", None) != 404:
                    self._fail(f"The {kind} of {name} was not fetched: {error}.")
            except (OSError, HTTPException, ValueError) as error:
                self._servers.remove(server)
                self._fail(
                    f"The {kind} of {name} was not fetched, and its server is left out: {error}."
                )
            else:
                self._tell(f"Fetched the {kind} of {name}.")
                yield target
                return

    def _fail(self, reason: str) -> None:
        self.failures.append(reason)
        self._tell(reason)

    def _save(self, url: str, target: Path, build_id: bytes, name: str) -> None:
        from urllib.request import urlopen

        timeout = _limit("DEBUGINFOD_TIMEOUT", _TIMEOUT_SECONDS)
        with urlopen(url, timeout=timeout and min(timeout, 1 << 30)) as answer:
            target.parent.mkdir(0o700, parents=True, exist_ok=True)
            with Draft(target.parent) as draft:
                self._copy(answer.read1, answer.length, draft.file, f"the {target.name} of {name}")
                draft.finish(Access())
                if Elf(draft.path.open("rb")).build_id != build_id:
                    raise FormatError("the server's file has another build id")
                draft.place(target)

    def _copy(
        self, read: Callable[[int], bytes], size: int | None, file: IO[bytes], what: str
    ) -> None:
        seconds, most = _limit("DEBUGINFOD_MAXTIME"), _limit("DEBUGINFOD_MAXSIZE")
        timeout = _limit("DEBUGINFOD_TIMEOUT", _TIMEOUT_SECONDS)
        whole = f" of {size / _MIB:.1f}" if size else ""
        began, told = time.monotonic(), -_PROGRESS_SECONDS
        while piece := read(_PIECE_BYTES):
            file.write(piece)
            passed = time.monotonic() - began
            if most and max(file.tell(), size or 0) > most:
                raise FormatError(f"it is over DEBUGINFOD_MAXSIZE, {most} bytes")
            if seconds and passed > seconds:
                raise TimeoutError(f"it took over DEBUGINFOD_MAXTIME, {seconds} s")
            if timeout and file.tell() < min(passed // timeout * _LEAST_BYTES, size or math.inf):
                raise TimeoutError(f"it sent under 100 KiB in DEBUGINFOD_TIMEOUT, {timeout} s")
            if passed >= told + _PROGRESS_SECONDS:
                self._tell(f"Fetching {what}: {file.tell() / _MIB:.1f}{whole} MiB")
                told = int(passed)
        if size and file.tell() < size:
            raise FormatError("the server's answer was cut short")
