"""Stores the run of a command that has started work."""
