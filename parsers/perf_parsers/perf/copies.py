"""Finds the copies of user stacks in samples."""

from collections.abc import Mapping

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import StackCopies
from perf_parsers.perf import abi
from perf_parsers.perf.records import numbers_at


def copies_in(
    data: Column, order: str, register_mask: int, every: Mapping[str, Column], rows: Column
) -> StackCopies:
    """Of these rows of `Places`, whose samples all have those registers."""
    places = {name: values[rows] for name, values in every.items()}
    offsets = 8 * np.arange(1 + register_mask.bit_count())
    ends = np.minimum(places["stack_at"], places["end"])
    fits = places["registers_at"] + 8 * len(offsets) <= ends
    words = numbers_at(data, order, "u8", (places["registers_at"] * fits)[:, None] + offsets)
    cpumodes = places["misc"] & abi.PERF_RECORD_MISC_CPUMODE_MASK
    return StackCopies(
        rows=rows,
        register_mask=register_mask,
        registers=words[:, 1:],
        has_registers=fits & (words[:, 0] & abi.PERF_SAMPLE_REGS_ABI_64 > 0),
        is_in_user_code=cpumodes == abi.PERF_RECORD_MISC_USER,
        data=data,
        starts=places["stack_at"],
        sizes=places["stack_size"],
        is_big_endian=order == ">",
    )
