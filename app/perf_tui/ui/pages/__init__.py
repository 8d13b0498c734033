"""What can fill the middle of the screen: the numbered views, and what they drill into."""
