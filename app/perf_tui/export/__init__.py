"""The selection, in the formats of other tools."""
