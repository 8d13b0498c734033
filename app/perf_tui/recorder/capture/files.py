"""Where the records go: one file, a series of pieces, or memory until a dump."""

import os
import struct
import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

from perf_parsers.perf import abi
from perf_parsers.perf.description import Description, Series
from perf_parsers.perf.features import Feature
from perf_parsers.perf.file_writer import Facts, FileWriter, features_of
from perf_parsers.perf.preamble import pack_preamble
from perf_parsers.perf.stream import zstd_module
from perf_tui.recorder.request import ROTATED_PIECES, Request

_EARLY_FEATURES = (Feature.TRACING_DATA, Feature.EVENT_DESC, Feature.ARCH)
_END_OF_ROUND = struct.pack("IHH", abi.PERF_RECORD_FINISHED_ROUND, 0, 8)
_PACKED_AT_ONCE = 60_000  # so that even what does not compress fits a record
_ZSTD, _MOST_LEVEL = 1, 22
_UNPACKING_ROOM = 1 << 20  # that perf is to allow for one record
_FLIGHT_BYTES_A_CPU, _LEAST_FLIGHT_BYTES, _MOST_FLIGHT_BYTES = 8 << 20, 64 << 20, 256 << 20
_FLIGHT_PARTS = 8

Prelude = Callable[[], bytes]  # the records with which a file has to begin


class Files:
    """One file; or with `request.rotate`, pieces, of which the last few are kept."""

    def __init__(
        self,
        request: Request,
        description: Description,
        others: Mapping[int, bytes],
        prelude: Prelude,
    ) -> None:
        """`others` are features that perf has told of."""
        self._request, self._description, self._others = request, description, others
        self._prelude, self._attrs = prelude, [event.attr for event in description.events]
        self._level = min(request.options.compression, _MOST_LEVEL)
        self._pieces = deque[Path]()
        description.series = Series.PIECES if request.rotate else Series.NONE
        self._begin()

    def _begin(self) -> None:
        self._open(time.monotonic_ns())
        self._store(self._prelude())
        self._prelude_bytes = self.size

    def _open(self, start: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        self._file = open(os.open(self._request.output, flags, 0o600), "wb")  # noqa: SIM115
        self._start, self.size = start, 0
        early = {
            number: body for number, body in self._features().items() if number in _EARLY_FEATURES
        }
        preamble = pack_preamble(self._description, early)
        self._writer = FileWriter(self._file, self._description, self._attrs, preamble)
        self._file.flush()

    def _features(self) -> dict[int, bytes]:
        description = self._description
        description.wall_clock_offset = time.time_ns() - time.monotonic_ns()
        facts = Facts(description.hostname, description.command, self._start, time.monotonic_ns())
        features = {**self._others, **features_of(description, self._attrs, facts)}
        if self._level:
            features[Feature.COMPRESSED] = struct.pack(
                "5I", 0, _ZSTD, self._level, 0, _UNPACKING_ROOM
            )
        return features

    def write(self, records: bytes | memoryview) -> None:
        if not self._level:
            self._store(records)
        for at in range(0, len(records) * bool(self._level), _PACKED_AT_ONCE):
            packed = zstd_module().compress(records[at : at + _PACKED_AT_ONCE], self._level)
            self._store(struct.pack("IHH", abi.PERF_RECORD_COMPRESSED, 0, 8 + len(packed)) + packed)

    def end_round(self) -> None:
        self._store(_END_OF_ROUND)

    def _store(self, data: bytes | memoryview) -> None:
        self.size += self._file.write(data)

    def settle(self) -> None:
        """Call it when all that has been rewritten has been written."""
        self._file.flush()
        if self._request.rotate and self.size - self._prelude_bytes > self._request.piece_bytes:
            self.finish()
            self._begin()

    def finish(self) -> None:
        with self._file:
            self._writer.finish(self._features())
        if self._description.series != Series.NONE:
            self._pieces.append(self._move_aside())
        if self._request.rotate and len(self._pieces) > ROTATED_PIECES:
            self._pieces.popleft().unlink(missing_ok=True)

    def dump(self) -> None:
        """Only a flight recorder has something to dump."""

    def _move_aside(self) -> Path:
        """To the name that perf would give it, which has hundredths of a second."""
        output = self._request.output
        while True:
            piece = output.with_name(f"{output.name}.{f'{datetime.now():%Y%m%d%H%M%S%f}'[:16]}")
            if not os.path.lexists(piece):
                return output.rename(piece)
            time.sleep(0.01)


class FlightFiles(Files):
    """The recent past is kept in parts, each of which could begin a file."""

    def _begin(self) -> None:
        cpus, asked = os.cpu_count() or 1, self._request.options.buffer_bytes
        usual = min(max(cpus * _FLIGHT_BYTES_A_CPU, _LEAST_FLIGHT_BYTES), _MOST_FLIGHT_BYTES)
        self._part_bytes = (cpus * asked or usual) // _FLIGHT_PARTS
        self._parts = deque[tuple[int, bytes, list[bytes]]](maxlen=_FLIGHT_PARTS)
        self._description.series = Series.DUMPS
        self._open(0)
        self._begin_part()

    def _begin_part(self) -> None:
        self._parts.append((time.monotonic_ns(), self._prelude(), []))
        self._held = 0

    def _store(self, data: bytes | memoryview) -> None:
        self._parts[-1][2].append(bytes(data))
        self._held += len(data)

    def settle(self) -> None:
        if self._held > self._part_bytes:
            self._begin_part()

    def finish(self) -> None:
        self._start, prelude, _ = self._parts[0]
        self._file.writelines([prelude, *(data for *_, own in self._parts for data in own)])
        super().finish()

    def dump(self) -> None:
        self.finish()
        self._open(0)
