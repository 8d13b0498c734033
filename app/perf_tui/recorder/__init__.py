"""Runs the real perf."""
