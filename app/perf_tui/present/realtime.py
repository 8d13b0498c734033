"""Periodic threads and unused CPUs in words."""

from perf_tui.analysis.realtime.periods import LateWake, Periodic
from perf_tui.present.units import duration


def late_wake_parts(wake: LateWake) -> dict[str, int]:
    return {
        "interrupt": wake.interrupt - wake.expiry,
        "wake_up": wake.wake_up - wake.interrupt,
        "switch": wake.switch_in - wake.wake_up,
    }


def late_wake_text(wake: LateWake) -> str:
    interrupt, wake_up, switch = map(duration, late_wake_parts(wake).values())
    return (
        f"{duration(wake.latency)} after its timer's expiry: {interrupt} until the interrupt, "
        f"{wake_up} until the wake-up, and {switch} until the switch"
    )


def periodic_text(found: Periodic) -> str:
    text = (
        f"Period {duration(found.period)}, {found.missed:,} missed; at worst, "
        f"jitter {duration(found.jitter.most)} and response {duration(found.response.most)}"
    )
    return f"{text}. It ran up to {late_wake_text(found.worst)}." if found.worst else f"{text}."
