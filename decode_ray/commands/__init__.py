"""The commands that need no Ray."""
