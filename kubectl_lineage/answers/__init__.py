"""Questions over stored runs. Returns data and prints nothing."""
