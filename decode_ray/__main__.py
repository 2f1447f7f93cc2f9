"""`python -m decode_ray`."""

from decode_ray.cli import run

run()
