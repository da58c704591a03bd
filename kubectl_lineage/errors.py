class LineageError(Exception):
    """A failure the user can act on. The command line prints it, without a traceback, and exits with `exit_code`."""

    def __init__(self, message: str, hint: str = "", exit_code: int = 1) -> None:
        super().__init__(message)
        self.hint = hint
        self.exit_code = exit_code
