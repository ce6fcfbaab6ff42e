"""Setting up one person's watcher: their provider, their settings file and their service."""
