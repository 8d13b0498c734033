"""States, delays and CPUs, summed or over time."""
