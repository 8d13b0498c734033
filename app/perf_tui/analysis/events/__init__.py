"""Single events, listed and searched."""
