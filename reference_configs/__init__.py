"""One JSON file per official wheel, written by `buildcheck references capture`."""
