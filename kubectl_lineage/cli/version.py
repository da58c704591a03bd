from kubectl_lineage import __version__


def command() -> None:
    """Print the version."""
    print(f"kubectl-lineage {__version__}")
