"""Files, directories and pipes, as bytes. Nothing here writes to a recording."""
