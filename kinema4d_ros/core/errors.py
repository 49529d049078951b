"""Defines the errors that reach users. Each message names the cause and the fix."""

import importlib.util


class Kinema4DError(Exception):
    """This is the root of every error that this package raises on purpose."""


class InputError(Kinema4DError):
    """A file, message or argument is missing, unreadable or inconsistent."""


class SetupError(Kinema4DError):
    """This machine lacks something that the command needs."""


class CancelledError(Kinema4DError):
    """A caller's `on_stage` raises this to stop a check that is no longer wanted."""


class ExecutionError(Kinema4DError):
    """A safe plan was handed on, and did not run to its end."""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the way to install one of this package's extras, if its modules are missing."""
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise SetupError(f"{missing[0]} is not installed: install this package with its [{extra}] extra.")
