"""Pure functions from a snapshot and a selection to a result."""
