"""Threads, their states over time, and samples, as immutable snapshots."""
