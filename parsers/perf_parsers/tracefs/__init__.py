"""The formats of tracepoints' payloads."""
