"""The flags of a branch entry and a sample's data source, in perf's words."""

from perf_parsers.model.details import BranchFlags, DataSource
from perf_parsers.perf.attr import bit_field

_BRANCH_TYPES = (
    *("N/A", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET"),
    *("COND_CALL", "COND_RET", "ERET", "IRQ", "SERROR", "NO_TX"),
)
_EXTENDED_TYPES = ("FAULT_ALGN", "FAULT_DATA", "FAULT_INST", *(f"ARCH_{n}" for n in range(1, 6)))
_ARM64_TYPES = (
    *_EXTENDED_TYPES[:3],
    *("ARM64_FIQ", "ARM64_DEBUG_HALT", "ARM64_DEBUG_EXIT", "ARM64_DEBUG_INST", "ARM64_DEBUG_DATA"),
)
_SPECULATION = ("N/A", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH")
_PRIVILEGES = ("N/A", "user", "kernel", "hypervisor")

_OPERATIONS = {2: "load", 4: "store", 8: "prefetch", 16: "exec"}
_LEVEL_NUMBERS = {
    **{1: "L1", 2: "L2", 3: "L3", 4: "L4", 5: "L2 MHB", 6: "Memory-side Cache", 7: "L0"},
    **{8: "Uncached", 9: "CXL", 10: "I/O", 11: "Any cache", 12: "LFB/MAB", 13: "RAM", 14: "PMEM"},
}
_LEVEL_BITS = {
    **{0x8: "L1", 0x10: "LFB/MAB", 0x20: "L2", 0x40: "L3", 0x80: "Local RAM"},
    **{0x100: "Remote RAM (1 hop)", 0x200: "Remote RAM (2 hops)", 0x400: "Remote Cache (1 hop)"},
    **{0x800: "Remote Cache (2 hops)", 0x1000: "I/O", 0x2000: "Uncached"},
}
_REMOTE_LEVEL_BITS = 0xF00
_HOPS = ("core, same node", "node, same socket", "socket, same board", "board")
_OUTCOMES = {2: "hit", 4: "miss"}
_SNOOPS = {2: "None", 4: "Hit", 8: "Miss", 0x10: "HitM", 0x20: "Fwd", 0x40: "Peer"}
_TLB_LEVELS = {8: "L1", 0x10: "L2", 0x20: "Walker", 0x40: "Fault"}


def branch_flags(word: int, order: str, arch: str) -> BranchFlags:
    def pick(names: tuple[str, ...], position: int, width: int) -> str:
        number = bit_field(word, position, width, order)
        return names[number] if number < len(names) else f"unknown ({number})"

    if bit_field(word, 20, 4, order) == len(_BRANCH_TYPES):
        kind = pick(_ARM64_TYPES if arch in ("aarch64", "arm64") else _EXTENDED_TYPES, 26, 4)
    else:
        kind = pick(_BRANCH_TYPES, 20, 4)
    return BranchFlags(
        *(kind, pick(_SPECULATION, 24, 2), pick(_PRIVILEGES, 30, 3)),
        *(bool(bit_field(word, 0, 1, order)), bool(bit_field(word, 1, 1, order))),
        bit_field(word, 4, 16, order),
    )


def data_source(word: int) -> DataSource:
    """Unlike the other bit-fields, this one has the same shifts in both byte orders."""

    def names(table: dict[int, str], bits: int) -> str:
        return " or ".join(name for bit, name in table.items() if bits & bit)

    old_level, tlb, distance = word >> 5 & 0x3FFF, word >> 26 & 0x7F, word >> 43 & 7
    hops = distance - 1 if 1 <= distance <= len(_HOPS) else None
    is_remote = bool(word >> 37 & 1) or hops is not None
    level = _LEVEL_NUMBERS.get(word >> 33 & 15) or names(_LEVEL_BITS, old_level) or "N/A"
    if is_remote and not level.startswith("Remote"):
        level = f"Remote {'' if hops is None else _HOPS[hops] + ' '}{level}"
    outcome = names(_OUTCOMES, old_level)
    return DataSource(
        operation=names(_OPERATIONS, word & 31) or "N/A",
        level=f"{level} {outcome}".strip(),
        hops=hops,
        is_remote=is_remote or bool(old_level & _REMOTE_LEVEL_BITS),
        outcome=outcome or "N/A",
        snoop=names(_SNOOPS, word >> 19 & 31 | (word >> 38 & 3) << 5) or "N/A",
        tlb=f"{names(_TLB_LEVELS, tlb)} {names(_OUTCOMES, tlb)}".strip() or "N/A",
        is_locked=bool(word >> 24 & 2),
    )
