"""The plugin's side of the cluster's collector: finding it, calling it, and storing the runs that it holds."""
