"""Parsers for perf.data and the files that name its addresses."""
