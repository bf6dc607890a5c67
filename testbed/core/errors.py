"""The two failures that a user sees as a message instead of a traceback."""


class BadInputError(ValueError):
    """A file, option or value is wrong. The command line exits with 2."""


class CouldNotFinishError(RuntimeError):
    """The input was fine, but a part could not start or broke on the way. The command line exits with 3."""
