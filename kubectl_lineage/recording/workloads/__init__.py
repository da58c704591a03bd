"""Finds, names and edits the workloads that are in a cluster."""
