"""An event's details on one line."""

from perf_tui.analysis.events.listing import EventRow
from perf_tui.present.text import safe


def fields_text(row: EventRow) -> str:
    fields = row.fields
    if "prev_comm" in fields and "next_comm" in fields:  # who leaves is in the row already
        next_task = f"{fields['next_comm']} ({fields.get('next_pid')})"
        return safe(f"{fields.get('prev_state')} → {next_task} prio={fields.get('next_prio')}")
    return safe(" ".join(f"{name}={value}" for name, value in fields.items()))
