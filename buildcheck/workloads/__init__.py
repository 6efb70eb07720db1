"""The user's own script or model, timed in place of the built-in kernels."""
