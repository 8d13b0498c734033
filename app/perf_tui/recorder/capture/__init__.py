"""The process that takes events from the kernel or from perf, and writes the recording."""
