"""The BPF recorder: its C, and the Python that loads it and empties its rings."""
