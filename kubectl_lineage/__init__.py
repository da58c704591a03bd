"""Record what every training pod read and wrote, by content hash."""

__version__ = "0.1.0"
