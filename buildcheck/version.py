"""Holds the release number, so that no package has to import the top one for it."""

__version__ = "0.1.0"
