"""From scores to detection rates."""
