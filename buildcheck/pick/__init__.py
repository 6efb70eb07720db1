"""Times wheels and settings against the user's current set-up, and picks the fastest."""
