"""Reads what MXNet's profiler wrote, and matches two sides' operators."""
