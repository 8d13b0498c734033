"""A histogram for each of many groups. See `ranks.Runs` for `groups` and `sizes`."""

from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers

if not cython.compiled:
    from perf_parsers.native.uncompiled import float_bits


class Buckets:
    """Each group has `1 << bits` of them, from `low` to `high`. Smaller values count as `low`.

    They widen as the values grow, as a float's bits rise with its logarithm.
    """

    def __init__(self, group_count: int, bits: int, low: int, high: int) -> None:
        low, high = float_bits(low), float_bits(high)
        self.counts = zeros("q", group_count << bits)
        self._bits, self._low = bits, low
        self._shift = max(int(high - low).bit_length() - bits, 0)

    def count(self, values: memoryview, groups: memoryview, sizes: memoryview) -> None:
        counts, low, shift, stop = self.counts, self._low, self._shift, 0
        with cython.nogil:
            for run in range(len(sizes)):
                first, stop = groups[run] << self._bits, stop + sizes[run]
                for row in range(stop - sizes[run], stop):
                    counts[first + (max(float_bits(values[row]) - low, 0) >> shift)] += 1

    def find(
        self, values: memoryview, groups: memoryview, sizes: memoryview, is_wanted: memoryview
    ) -> tuple[memoryview, memoryview]:
        """The rows that fall into the wanted buckets, and their buckets."""
        rows, buckets, low, shift, stop = Numbers(), Numbers(), self._low, self._shift, 0
        with cython.nogil:
            for run in range(len(sizes)):
                first, stop = groups[run] << self._bits, stop + sizes[run]
                for row in range(stop - sizes[run], stop):
                    bucket = first + (max(float_bits(values[row]) - low, 0) >> shift)
                    if is_wanted[bucket]:
                        rows.append(row)
                        buckets.append(bucket)
        return rows.view(), buckets.view()
