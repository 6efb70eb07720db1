"""Frozen, typed records. This package imports nothing else of buildcheck's."""
