"""Turns a request into ranked findings, through facts, timing and experiments."""
