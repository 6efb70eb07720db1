"""What the user's own script or model does."""
