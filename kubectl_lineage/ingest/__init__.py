"""From sealed frames to stored runs: open, merge, name."""
