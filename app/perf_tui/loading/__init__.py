"""The one loop that drives source, parser and index."""
