"""Things that an operator must hear of, each stored once."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection

from qtnet_service.store.rows import insert_if_new
from qtnet_service.store.schema import alerts


@dataclass(frozen=True)
class Alert:
    """`key` names the cause, so that raising it again is silent."""

    key: str
    kind: str
    message: str
    symbol: str | None = None
    account: str | None = None


def add_alert(connection: Connection, alert: Alert, now: int) -> bool:
    """Store an alert, and tell whether it is new."""
    return insert_if_new(connection, alerts, **asdict(alert), created_at=now)
