"""The commands that run on Ray."""
