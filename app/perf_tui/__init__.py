"""perf-tui. The names here and the command line are public; the package's modules are private."""

from typing import TYPE_CHECKING

from perf_tui.errors import UserError as Error

if TYPE_CHECKING:
    from perf_tui.tables.recording import Recording, open

__all__ = ["Error", "Recording", "__version__", "open"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """They need numpy, for which no command's start should wait."""
    if name in ("Recording", "open"):
        from perf_tui.tables import recording

        return getattr(recording, name)
    raise AttributeError(f"module 'perf_tui' has no attribute {name!r}")
