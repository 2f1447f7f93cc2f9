"""From a candidate's tracks to its source's parameters, and their posterior."""
