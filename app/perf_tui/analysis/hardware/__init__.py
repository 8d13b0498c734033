"""Branches, memory accesses and hardware traces."""
