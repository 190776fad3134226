"""How the service is doing: fresh bars, readiness and Prometheus figures."""

from prometheus_client import generate_latest
from sqlalchemy import select

from qtnet.market.hours import trading_seconds
from qtnet_service.engine.trading import LATE_AFTER_SECONDS
from qtnet_service.engine.work import Engine
from qtnet_service.store.instruments import Stream


def lag_seconds(stream: Stream, now: int) -> int | None:
    """Count the trading time since the newest bar ended; None before the first."""
    if not stream.newest_time:
        return None
    return trading_seconds(stream.instrument, stream.newest_time, now)


def is_stale(stream: Stream, now: int) -> bool:
    """Tell whether a newer bar should have come by now. A replay's bars are always old."""
    lag = lag_seconds(stream, now)
    return lag is None or lag > 60 * (stream.bar_minutes or 1) + LATE_AFTER_SECONDS


def check_ready(engine: Engine) -> None:
    """Raise `UnavailableError` unless a bar could be taken now."""
    with engine.database.reading() as connection:
        connection.execute(select(1))


def prometheus_text(engine: Engine) -> bytes:
    return generate_latest()
