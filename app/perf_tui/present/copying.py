"""The loop that puts lines together."""

from perf_parsers.native import uncompiled as cython


def append_pieces(
    pieces: memoryview, bounds: memoryview, places: memoryview, text: memoryview, ends: memoryview
) -> None:
    """Each line gets the piece that `places` names. `ends` has where it ends in `text` so far."""
    with cython.nogil:
        for line in range(len(places)):
            end = ends[line]
            for at in range(bounds[places[line]], bounds[places[line] + 1]):
                text[end] = pieces[at]
                end += 1
            ends[line] = end
