"""Runs sides and times them."""
