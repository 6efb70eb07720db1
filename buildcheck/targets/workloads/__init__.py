"""Describes the user's script, command or model, and brings it to the machine that runs it."""
