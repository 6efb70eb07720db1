"""The user's own script or model, and how it gets to the machine that runs it."""
