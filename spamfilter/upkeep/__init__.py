"""Looking after a store: checking it, its figures, and export and import."""
