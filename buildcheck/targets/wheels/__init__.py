"""Downloads the official wheels into a verified cache."""
