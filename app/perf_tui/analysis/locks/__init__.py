"""Contended locks: who waited for each, and who held it."""
