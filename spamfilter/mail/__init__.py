"""One message: its bytes become a reading."""
