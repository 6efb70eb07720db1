"""Finds causes in variables and other settings, which need no rebuild."""
