"""The browser. Pages turn results into lines; a few widgets put those on screen."""

import os

from textual import constants

# Textual paints at the next tick, and at its own 60 a second a key can wait longer than it takes.
# The variable itself is not set, as a recorded program would inherit it.
if "TEXTUAL_FPS" not in os.environ:
    constants.MAX_FPS = 240  # type: ignore[misc]
