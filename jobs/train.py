"""`decode-ray train`, as a script for `ray job submit`."""

import sys

from decode_ray.cli import run

if __name__ == "__main__":
    run(["train", *sys.argv[1:]])
