"""Signals, noise and disturbances, added into a record."""
