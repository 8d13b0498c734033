"""Definitions that cost less at import than the standard ones, as every command waits for that."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast, dataclass_transform

_Kind = TypeVar("_Kind", bound=type)


class _Uncompiled:
    def __init__(self, source: str, flags: int) -> None:
        self._given = source, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(*self._given), name)
        return found


def regex(source: str, flags: int = 0) -> re.Pattern[str]:
    """It is compiled when a method of it is first used."""
    return cast(re.Pattern[str], _Uncompiled(source, flags))


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def record(kind: _Kind) -> _Kind:
    """A dataclass that compares by identity. Only its `__init__` is generated."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # or it would get one from `inspect`
    return cast(_Kind, dataclass(eq=False, repr=False)(kind))


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def frozen_record(kind: _Kind) -> _Kind:
    """Frozen for the type checker alone."""
    return record(kind)
