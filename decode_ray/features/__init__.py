"""From an observation to the input of a network."""
