"""Why an MXNet does not load or run."""
