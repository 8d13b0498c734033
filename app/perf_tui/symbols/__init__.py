"""Addresses to names, lines and callers, on demand and cached."""
