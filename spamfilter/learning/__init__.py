"""Lessons in, counts out: teaching, forgetting, rebuilding and upgrading."""
