"""Reading and rewriting manifests. Pure: no network, no clock."""
