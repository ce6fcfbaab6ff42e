"""A reading becomes tokens."""
