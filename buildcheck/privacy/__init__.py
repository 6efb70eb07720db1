"""Keeps secrets out of every result, and names and paths out of those that are shared."""
