"""`decode-ray tune`, as a script for `ray job submit`."""

import sys

from decode_ray.cli import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
