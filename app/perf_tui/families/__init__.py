"""Families of events beyond the scheduler's. Each is a module that knows no other.

A family says what to record (`EVENTS`), which fields to decode (`wanted_fields`), and how its
events pair into spans (`spans`). The index keeps those fields as a segment's `readings`.
"""

from perf_tui.families import irq

FAMILIES = (irq,)


def wanted_fields(tracepoint: str) -> tuple[str, ...] | None:
    """The integer fields to keep of this tracepoint; None if no family wants it."""
    wishes = (family.wanted_fields(tracepoint) for family in FAMILIES)
    return next((fields for fields in wishes if fields is not None), None)
