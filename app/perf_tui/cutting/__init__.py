"""Makes a small recording of one incident."""
