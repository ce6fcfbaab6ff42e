"""Checks of a store, none of which changes it."""
