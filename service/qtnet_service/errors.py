"""Expected failures of the service."""

from qtnet.errors import QTNetError


class NotFoundError(QTNetError):
    """No account, model or instrument has that name."""


class ConflictError(QTNetError):
    """The request contradicts what is already stored."""


class UnavailableError(QTNetError):
    """The database, or something else that the service needs, cannot be had."""


class FeedError(UnavailableError):
    """A feed gave no usable answer. It may have said how long to stay away."""

    def __init__(self, message: str, rest_seconds: float = 0) -> None:
        super().__init__(message)
        self.rest_seconds = rest_seconds
