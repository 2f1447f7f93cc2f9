"""Datasets, models and observation files."""
