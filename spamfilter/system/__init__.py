"""Processes, locks and whatever else differs from one platform to the next."""
