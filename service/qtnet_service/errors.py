"""Expected failures of the service."""

from qtnet.errors import QTNetError


class NotFoundError(QTNetError):
    """No account, model or instrument has that name."""


class ConflictError(QTNetError):
    """The request contradicts what is already stored."""


class UnavailableError(QTNetError):
    """The database, or something else that the service needs, cannot be had."""
