"""`python -m decode_ray`."""

import sys

from decode_ray.cli import main

sys.exit(main())
