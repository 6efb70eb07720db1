"""Finds causes in the user's own script or model."""
