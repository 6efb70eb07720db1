"""This machine, containers and other hosts, and the agent that runs on each."""
