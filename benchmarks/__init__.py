"""buildcheck's own accuracy, false-alarm rate and cost, on real MXNet wheels."""
