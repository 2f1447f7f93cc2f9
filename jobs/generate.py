"""`decode-ray generate`, as a script for `ray job submit`."""

import sys

from decode_ray.cli import run

if __name__ == "__main__":
    run(["generate", *sys.argv[1:]])
