"""The browser. Pages turn results into lines; a few widgets put those on screen."""
