"""From the feature API, the binary, the build files and the live process to a `Snapshot`."""
