"""Mail as bytes: where it comes from, what it says, and which message it is."""
