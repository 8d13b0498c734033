"""Bounds far above real use, so that no field of a file can size an allocation."""

MAX_STACK_NUMBER = 1 << 20
MAX_EVENTS = 16_384
MAX_CPUS = 16_384
MAX_TID = 1 << 22  # the kernel's PID_MAX_LIMIT
MAX_SECTION_BYTES = 256 << 20
MAX_TIME = 1 << 62
MAX_PERIOD = 1 << 48  # keeps sums inside 64 bits
# Real recordings shrink 5 to 50 times, and copied user stacks a few hundred times.
MAX_COMPRESSION_RATIO = 2_000
MIN_DECOMPRESSED_BYTES = 64 << 20


def is_decompression_bomb(packed: int, unpacked: int) -> bool:
    return unpacked > MIN_DECOMPRESSED_BYTES + packed * MAX_COMPRESSION_RATIO
