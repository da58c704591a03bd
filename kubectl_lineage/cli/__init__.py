"""One thin module a command: the only place that wires the other packages together."""
