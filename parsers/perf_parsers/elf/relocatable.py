"""A kernel module's file, which has no addresses until it is laid out as the kernel does it."""

import gzip
import io
import lzma
from typing import IO

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.file import AARCH64, SHF_EXECINSTR, X86_64, Elf, Load, Section, reading_elf
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.perf.stream import zstd_module

TEXT_START = 1 << 20  # not 0, where DWARF has only discarded code
_ABSOLUTE_SIZES = {X86_64: {1: 8, 10: 4, 11: 4}, AARCH64: {257: 8, 258: 4}}  # by relocation type


def open_module(file: IO[bytes], suffix: str) -> Elf:
    """Distributions compress theirs, as the suffix tells."""
    if suffix not in (".gz", ".xz", ".zst"):
        return Module(file)
    codec = {".gz": gzip, ".xz": lzma}.get(suffix) or zstd_module()
    with reading_elf(), file, codec.open(file) as plain:
        return Module(io.BytesIO(plain.read(MAX_SECTION_BYTES)))


class Module(Elf):
    def _read_headers(self) -> None:
        super()._read_headers()
        names = {section: name for name, section in self._by_name.items()}
        code = [n for n, section in enumerate(self._sections) if section.flags & SHF_EXECINSTR]
        # The kernel keeps start-up code elsewhere, and frees it.
        code.sort(key=lambda number: names.get(self._sections[number], "").startswith(".init"))
        address = TEXT_START
        for number in code:
            section = self._sections[number]
            address += -address % max(section.alignment, 1)
            self._sections[number] = self._by_name[names.get(section, "")] = section._replace(
                address=address
            )
            self.loads.append(Load(section.offset, section.size, address, True, section.size))
            address += section.size

    def _entries(self, name: str) -> tuple[Column, bytes]:
        entries, strings = super()._entries(name)
        starts = np.array([*(section.address for section in self._sections), 0], np.uint64)
        entries = entries.copy()
        entries["value"] += starts.take(entries["section"], mode="clip")
        return entries, strings

    def data(self, name: str) -> bytes:
        data = super().data(name)
        if not name.startswith(".debug_") or not self.has(f".rela{name}"):
            return data
        with reading_elf():
            return self._relocated(data, self._by_name[f".rela{name}"])

    def _relocated(self, data: bytes, relocations: Section) -> bytes:
        patched = np.frombuffer(data, np.uint8).copy()
        places, infos, addends = (
            np.frombuffer(self._data(relocations), f"{self.order}u8").reshape(-1, 3).T
        )
        values = self._entries(".symtab")[0]["value"][(infos >> 32).astype(np.int64)] + addends
        for kind, size in _ABSOLUTE_SIZES.get(self.machine, {}).items():
            rows = infos & 0xFFFFFFFF == kind
            raw = values[rows].astype(f"{self.order}u{size}").view(np.uint8).reshape(-1, size)
            patched[places[rows].astype(np.int64)[:, None] + np.arange(size)] = raw
        return patched.tobytes()
