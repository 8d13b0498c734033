"""Stands in for the `cython` module, which is needed only to build."""

from contextlib import nullcontext

compiled = False
nogil = nullcontext()
