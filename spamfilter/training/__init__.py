"""Learning: single lessons, bulk training, rebuilding, and measuring."""
