"""The store: a ledger of lessons and the counts derived from it. All SQL is in this package."""
