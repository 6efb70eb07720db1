"""Paired measurement and its statistics. Nothing here knows about MXNet."""
