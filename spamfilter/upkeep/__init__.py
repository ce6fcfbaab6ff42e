"""Looking after a store: its history, its health, copies of it, and a report on it."""
