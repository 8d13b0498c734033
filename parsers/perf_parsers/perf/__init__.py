"""perf.data: bytes in, the model out."""
