"""Implements `buildcheck check`: reads a policy, gathers evidence and applies the rules."""
