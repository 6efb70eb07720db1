"""Finds why an MXNet does not load or run."""
