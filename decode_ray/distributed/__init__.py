"""Work on Ray: the connection, the capacity, the pool of actors, the trainer and the tuner."""

import os

from decode_ray.config.environment import set_defaults

if "RAY_RAYLET_PID" in os.environ:  # this is one of Ray's workers, and no program of the user's
    set_defaults()
