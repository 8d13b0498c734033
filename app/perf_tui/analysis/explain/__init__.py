"""One stall: its path, and the code along it."""
