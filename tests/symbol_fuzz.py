"""Feeds damaged files to the readers of symbols. Only `FormatError` may come back.

The tests run a small share. For more: python tests/symbol_fuzz.py ROUNDS
"""

import gzip
import io
import json
import lzma
import random
import re
import signal
import struct
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from analysis.test_annotate import C
from code_support import ADDRESS, TEXT, build, elf_file, extents
from perf_parsers.cursor import Cursor
from perf_parsers.elf import rules
from perf_parsers.elf.cfi import FrameTable
from perf_parsers.elf.demangle import demangle
from perf_parsers.elf.file import Elf
from perf_parsers.elf.go_table import go_table
from perf_parsers.elf.jitdump import CodeHistory, JitDump
from perf_parsers.elf.relocatable import TEXT_START, Module
from perf_parsers.elf.source_lines import SourceLines
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.elf.symbol_text import Kallsyms, parse_jit_map
from perf_parsers.elf.unwind import Walker
from perf_parsers.errors import FormatError
from perf_parsers.model.details import StackCopies
from perf_parsers.model.stack_table import StackTable
from perf_parsers.model.stacks import Stacks
from perf_parsers.native import in_memory
from perf_parsers.perf import simpleperf
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from perf_tui.present.text import short_symbol, width
from perf_tui.symbols.binary import Binary, Symbol
from perf_tui.symbols.pack import Identity, encoded, pack_document
from perf_tui.symbols.pack_files import find_pack
from support import cap_memory
from symbols.test_sources import REUSED, SIMPLEPERF_ENTRIES, go_function_table
from symbols.test_symbols import KERNEL_TEXT, kallsyms_text
from symbols.test_unwind import ARM64, SYMBOLS, X86_64, frame_section
from writer import Writer

_EXTREMES = (b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x80", b"\1")
_ODD_VALUES = (-1, 2**63, 2**64, 10**40, 1e400, None, "", "\ud800", [], {}, [[]], True)
_ADDRESSES = np.array([0, TEXT, TEXT + 0x108, KERNEL_TEXT + 0x100, 2**64 - 1], np.uint64)


def damaged(data, chance, focus=None):
    """`focus` is a range of bytes to damage; else any are, and the end may be cut off."""
    data = bytearray(data)
    places = focus or [at for at in chance.choices(range(len(data)), k=400) if data[at]] or [0]
    for _ in range(chance.choice((1, 1, 2, 4, 16))):
        at = chance.choice(places)
        piece = chance.choice(_EXTREMES) if chance.random() < 0.4 else chance.randbytes(1)
        data[at : at + len(piece)] = piece
    return bytes(data if focus or chance.random() < 0.9 else data[: chance.randrange(len(data))])


def _walk(rule):
    """With every register at 64, a stack of 256 bytes, and this rule for every address."""
    one, walks, found = np.ones(1, bool), StackTable(in_memory), np.zeros(1, np.int64)
    copies = StackCopies(
        rows=np.arange(1),
        register_mask=0xFF0FFF,
        registers=np.full((1, 20), 64, np.uint64),
        has_registers=one,
        is_in_user_code=~one,
        data=np.arange(256, dtype=np.uint8),
        starts=np.array([0]),
        sizes=np.array([256]),
        is_big_endian=False,
    )
    walker = Walker(rules.X86_64, walks, lambda *_: (0, 2**64 - 1, 0, 0), lambda *_: rule)
    walker.walk_all(copies, np.zeros(1, np.int64).data, found.data)
    stacks = Stacks(walks)
    assert stacks.address[stacks.frames(found)[0][0]] == 64


def _look_up(*tables):
    binary = Binary("", "")
    binary.use(list(tables), "")
    for table in tables:
        binary.symbols(np.append(table.starts, _ADDRESSES))


def _read_elf(data, addresses, with_lines=False):
    with suppress(FormatError):
        elf = Elf(io.BytesIO(data))
        elf.debug_link(), elf.addresses(_ADDRESSES), elf.address(TEXT)
        with suppress(FormatError):
            _look_up(*elf.symbol_tables())
        for section in filter(elf.has, (".eh_frame", ".debug_frame")):
            table = FrameTable(elf, section)
            for address in addresses:
                with suppress(FormatError):
                    _walk(table.rule_at(address))
        if with_lines:
            lines = SourceLines(elf)
            for place in (place for address in addresses for place in lines.places(address)):
                assert isinstance(place.line, int)


def made_elves(chance, _):
    mini = {
        ".gnu_debugdata": lzma.compress(elf_file(SYMBOLS)),
        ".gnu_debuglink": b"a.dbg\0\0\0abcd",
    }
    seeds = [
        elf_file(SYMBOLS, more=frame_section(".eh_frame", *X86_64) | mini),
        elf_file(SYMBOLS, machine=183, more=frame_section(".debug_frame", *ARM64)),
    ]
    addresses = [ADDRESS + start + 8 for _, start, _ in SYMBOLS]
    return lambda: _read_elf(damaged(chance.choice(seeds), chance), addresses)


def compiled_elves(chance, folder):
    program = build(folder, C, "-g")
    data, addresses = program.read_bytes(), [0x1026, *extents(program)["work"][::16]]
    elf, parts = Elf(io.BytesIO(data)), [None]
    for name in (".eh_frame", ".eh_frame_hdr", ".debug_info", ".debug_abbrev", ".debug_line"):
        start = data.index(elf.data(name))
        parts.append(range(start, start + len(elf.data(name))))
    return lambda: _read_elf(damaged(data, chance, chance.choice(parts)), addresses, True)


def kallsyms(chance, _):
    def once():
        found = Kallsyms(damaged(kallsyms_text().encode(), chance))
        found.address_of("_text")
        _look_up(found.table(), found.table("fast_disk"))

    return once


def jit_maps(chance, _):
    seed = b"1000 20 JS:*a b.js:1\n0x1010 0x100 _ZN1a1bEv\nfffffffffffffff0 ffff last\n"
    return lambda: _look_up(parse_jit_map(damaged(seed, chance).decode(errors="replace")))


def jitdumps(chance, _):
    def once():
        dump = JitDump()
        with suppress(FormatError):
            dump.read_on(io.BytesIO(damaged(REUSED, chance)))
        history = CodeHistory(dump.loads)
        starts = np.array([each.start for each in history.loads], np.uint64)
        assert (history.find(starts, np.zeros(len(starts), np.int64)) >= 0).all()
        history.find(_ADDRESSES, np.zeros(len(_ADDRESSES), np.int64))

    return once


def go_tables(chance, _):
    def once():
        table = damaged(go_function_table(), chance, range(len(go_function_table())))
        with suppress(FormatError):
            go = go_table(Elf(io.BytesIO(elf_file(more={".gopclntab": table}))))
            _look_up(go.symbols)
            for address in (0, ADDRESS + TEXT + 9, 2**64 - 1):
                go.line_at(address), go.frame_size_at(address)

    return once


def modules(chance, folder):
    data = build(folder, C, "-g", "-r", "-nostdlib").read_bytes()

    def once():
        with suppress(FormatError):
            module = Module(io.BytesIO(damaged(data, chance)))
            _look_up(*module.symbol_tables())
            SourceLines(module).places(TEXT_START + 8)

    return once


def simpleperf_tables(chance, _):
    def once():
        feature, entry, _ = chance.choice(SIMPLEPERF_ENTRIES)
        body = Cursor(damaged(struct.pack("<I", len(entry)) + entry, chance), "<", "")
        with suppress(FormatError):
            read = simpleperf.files if feature == 128 else simpleperf.protobuf_files
            _look_up(*(SymbolTable.of(table.symbols) for _, table in read(body)))

    return once


def packs(chance, folder):
    recording = load(str(Writer().save(folder / "perf.data")), LoadOptions()).recording
    binary, path = Binary("", ""), folder / "perf.data.symbols"
    steps = (("register", 7, 8), ("constant", 3), ("shl",), ("constant", 9), ("and",))
    binary.rules[1] = rules.Rule(7, 8, (), ((16, -8),), ((6, steps),), 16, False)
    binary.rules[2] = rules.Rule(0, 0, steps, (), ((16, steps),), 16, True)
    identity = Identity.of(recording)
    seed = encoded(pack_document(identity, [("app", binary, {Symbol(TEXT, 16, "used")})]))
    text = gzip.decompress(seed).decode()
    values = list(re.finditer(r'-?\d+|"\w+"(?!:)|\[[^][]*\]|true|false', text))

    def once():
        value, odd = chance.choice(values), json.dumps(chance.choice(_ODD_VALUES))
        changed = (text[: value.start()] + odd + text[value.end() :]).encode()
        plain = chance.choice([changed, changed, damaged(changed, chance)])
        path.write_bytes(gzip.compress(plain) if chance.random() < 0.8 else damaged(seed, chance))
        found = find_pack(folder / "perf.data", identity, None).complete("app", Binary("", ""))
        found.symbols(_ADDRESSES)
        for rule in found.rules.values():
            _walk(rule)

    return once


def names(chance, _):
    seeds = [
        b"_ZNSt6vectorIN12_GLOBAL__N_11AESaIS1_EE9push_backERKS1_",
        b"_ZN42_$LT$shop..Cart$u20$as$u20$core..Clone$GT$5clone17h0123456789abcdefE",
        b"_RINvCs1234_4shop3putNtB2_4CartE",
        b"void a<b<(anonymous namespace)::c>>::operator()(d<e>) const",
    ]

    def once():
        name = demangle(damaged(chance.choice(seeds), chance).decode(errors="replace"))
        cells = chance.randrange(40)
        assert width(short_symbol(name, cells)) <= cells

    return once


TARGETS = (
    *(made_elves, compiled_elves, go_tables, modules),
    *(kallsyms, jit_maps, jitdumps, simpleperf_tables, packs, names),
)


def _give_up(*_):
    raise KeyboardInterrupt("too slow")  # no reader catches this one


def main(rounds):
    cap_memory()
    signal.signal(signal.SIGALRM, _give_up)
    faults = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for target in TARGETS:
            once = target(random.Random(1), Path(folder))
            for _ in range(rounds):
                signal.alarm(3)
                try:
                    once()
                except BaseException as error:
                    faults[f"{target.__name__}: {error!r:.120}"] += 1
            signal.alarm(0)
    print(f"{rounds * len(TARGETS):,} inputs, {faults.total()} faults", *faults.items(), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
