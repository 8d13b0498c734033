"""What any recording is, whatever its format."""
