"""What has grown from some recordings to others, and whether that means anything."""
