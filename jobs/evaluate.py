"""`decode-ray evaluate`, as a script for `ray job submit`."""

import sys

from decode_ray.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
