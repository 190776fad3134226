"""Whether bars come in time. Only the time in which the market is open counts."""

from qtnet.market.bars import Bars
from qtnet.market.hours import trading_seconds
from qtnet_service.store.instruments import Stream

LATE_AFTER_SECONDS = 30


def is_late(stream: Stream, bars: Bars, now: int) -> bool:
    """Tell whether these bars come too late for their signals to have been acted on."""
    if stream.replayed:
        return False
    end = int(bars.rows["time"][0])
    if len(bars) > 1 or now - end > 31 * 86_400:
        return True
    return (
        now - end > LATE_AFTER_SECONDS
        and trading_seconds(bars.instrument, end, now) > LATE_AFTER_SECONDS
    )


def lag_seconds(stream: Stream, now: int) -> int | None:
    """Count the trading time since the newest bar ended; None before the first."""
    if not stream.newest_time:
        return None
    return trading_seconds(stream.instrument, stream.newest_time, now)


def is_stale(stream: Stream, now: int) -> bool:
    """Tell whether a newer bar should have come by now. A replay's bars are always old."""
    lag = lag_seconds(stream, now)
    return lag is None or lag > 60 * (stream.bar_minutes or 1) + LATE_AFTER_SECONDS
