"""Times the user's own script or model as one more kernel."""
