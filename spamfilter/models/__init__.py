"""The mathematics of the filter: pure functions of tokens and counts."""
