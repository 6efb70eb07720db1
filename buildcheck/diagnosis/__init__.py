"""The pipeline: from a request, through facts, timing and experiments, to ranked findings."""
