"""Finds what stalled, and why. docs/diagnose.md states the rules."""
