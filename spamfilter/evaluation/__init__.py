"""Measuring accuracy on labelled mail, in a scratch store."""
