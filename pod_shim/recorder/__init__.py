"""The process that reads the journal, hashes files and sends frames."""
