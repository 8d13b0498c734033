"""Values derived from the index, kept within a budget."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

_Value = TypeVar("_Value")
_LEAST_BYTES = 1 << 12  # so that many small values are bounded too


class Budget:
    """Shared by all the memos of one load. The value that was used longest ago goes first."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._used: OrderedDict[tuple[weakref.ref[Memos], Hashable], int] = OrderedDict()
        self._lock = threading.Lock()

    def use(self, entry: tuple["weakref.ref[Memos]", Hashable], size: int | None) -> None:
        """`size` is None for a value that has not changed."""
        with self._lock:
            before = self._used.pop(entry, 0)
            self._used[entry] = before if size is None else size
            self._left += before - self._used[entry]
            while self._left < 0 and len(self._used) > 1:
                (owner, name), freed = self._used.popitem(last=False)
                self._left += freed
                if memos := owner():
                    memos.values.pop(name, None)


class Memos:
    def __init__(self, budget: Budget) -> None:
        self.values: dict[Hashable, tuple[Hashable, Any]] = {}
        self.budget = budget

    def get(self, name: Hashable, compute: Callable[[], _Value], key: Hashable = None) -> _Value:
        """One value is kept for each name, until it is asked for with another key."""
        kept, size = self.values.get(name), None
        if kept is None or kept[0] != key:
            kept = self.values[name] = (key, compute())
            size = max(_size_of(kept[1]), _LEAST_BYTES)
        self.budget.use((weakref.ref(self), name), size)
        return cast(_Value, kept[1])


def _size_of(value: object) -> int:
    """Of an array, or of those that are its direct parts."""
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return sum(each.nbytes for each in (value, *parts) if isinstance(each, np.ndarray))
