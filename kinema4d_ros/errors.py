"""The errors that reach users. Each message names the cause and the fix."""


class Kinema4DError(Exception):
    """Root of every error that this package raises on purpose."""


class InputError(Kinema4DError):
    """A file, message or argument is missing, unreadable or inconsistent."""


class SetupError(Kinema4DError):
    """This machine lacks something that the command needs."""


class CancelledError(Kinema4DError):
    """Raised by a caller's `on_stage`, to stop a check that is no longer wanted."""


class ExecutionError(Kinema4DError):
    """A safe plan was handed on, and did not run to its end."""
