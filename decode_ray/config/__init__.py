"""Frozen settings that reject unknown keys."""
