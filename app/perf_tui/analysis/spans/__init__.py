"""Durations that two events of a family bound."""
