# What building our classes from malformed data may raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


class LineageError(Exception):
    """A failure the user can act on. The command line prints it, without a traceback, and exits with `exit_code`."""

    def __init__(self, message: str, hint: str = "", exit_code: int = 1) -> None:
        super().__init__(message)
        self.hint = hint
        self.exit_code = exit_code

    def __str__(self) -> str:
        """A message may quote a URL, a command or what a server said."""
        from pod_shim.redaction import mask_text

        return mask_text(super().__str__())
