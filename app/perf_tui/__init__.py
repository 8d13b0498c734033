"""perf-tui. The names here and the command line are public; the package's modules are private."""

from typing import TYPE_CHECKING

from perf_tui.errors import UserError as Error

if TYPE_CHECKING:
    from perf_tui.tables.recording import Recording, open

__all__ = ["Error", "Recording", "__version__", "open"]
__version__: str


def __getattr__(name: str) -> object:
    """These need slow imports, for which no command's start should wait."""
    if name == "__version__":
        from importlib.metadata import version

        return version("perf-tui")
    if name in ("Recording", "open"):
        from perf_tui.tables import recording

        return getattr(recording, name)
    raise AttributeError(f"module 'perf_tui' has no attribute {name!r}")
