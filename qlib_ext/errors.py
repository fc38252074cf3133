"""Errors that a user can act on.

All are ``ValueError``s: on a ``TypeError`` Qlib calls a constructor again with other arguments, which hides the cause.
"""


class QlibExtError(ValueError):
    """Says what was found and what to do; the command line prints it without a traceback."""


class ConfigError(QlibExtError):
    """An option or a segment cannot be used as given."""


class DataError(QlibExtError):
    """Data is missing, unreadable or ambiguous."""


class TrainingError(QlibExtError):
    """A fit cannot go on, or a model cannot score."""


def check_format(what: object, found: int, newest: int) -> None:
    """Refuse something that a later release stored; ``what`` opens the message."""
    if found > newest:
        raise DataError(f"{what} has format {found}, and this release reads up to {newest}. Upgrade qlib_ext.")
