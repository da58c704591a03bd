"""All that runs in a pod. Standard library only, Python 3.8 or later."""
