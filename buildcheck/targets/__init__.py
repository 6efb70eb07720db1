"""Parse a TARGET, start workers in it, and open its files."""
