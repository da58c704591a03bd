"""Talking to kubectl and the API server: submitting, watching pods, following logs."""
