"""Where time went, by function and by stack."""
