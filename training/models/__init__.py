"""The networks, what they have in common, and their weights files."""
