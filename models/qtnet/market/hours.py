"""Trading sessions in UTC, and where in its trading day a moment falls."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from qtnet.compiled import Array, layout
from qtnet.market.calendar import ONE_DAY, Calendar, calendar_of, day_number
from qtnet.market.instrument import Instrument, session_minutes
from qtnet.money import price_units

SESSION = layout(
    start="i8",  # seconds since 1970, UTC
    end="i8",
    day="i4",
    previous_day="i4",  # by the calendar
    price_limit="i4",  # as a scaled rate; 0 for none
    minutes_before="i2",  # of trading, earlier in the day
    day_minutes="i2",
    holiday="?",
    expires="?",
    near_expiry="?",  # from the Monday of an expiry's week to the Monday after
)


def sessions_between(instrument: Instrument, first: int, last: int) -> Array:
    """List, in order, sessions that cover the times `first` to `last` and a month each side.

    Holidays keep their daytime sessions, flagged: bars that exist outrank the calendar.
    """
    month = 31 * 86_400
    years = (datetime.fromtimestamp(moment, UTC).year for moment in (first - month, last + month))
    return _sessions(instrument, *years)


def locate(sessions: Array, ends: Array) -> tuple[Array, Array]:
    """Find the session of each bar's end time, and whether the bar lies inside it."""
    index = np.minimum(np.searchsorted(sessions["end"], ends), len(sessions) - 1)
    return index, (sessions["start"][index] < ends) & (ends <= sessions["end"][index])


def trading_seconds(instrument: Instrument, first: int, last: int) -> int:
    """Count the seconds between two times in which the market was open."""
    sessions = sessions_between(instrument, min(first, last), max(first, last))
    overlap = np.minimum(sessions["end"], last) - np.maximum(sessions["start"], first)
    return int(overlap[(overlap > 0) & ~sessions["holiday"]].sum())


def open_sessions(instrument: Instrument, first: int, last: int) -> Array:
    """List sessions as `sessions_between` does, but without those of holidays."""
    sessions = sessions_between(instrument, first, last)
    return np.asarray(sessions[~sessions["holiday"]])


def next_minute_end(instrument: Instrument, after: int) -> int:
    """Give the end of the first minute of trading that ends later than a time."""
    sessions = open_sessions(instrument, after, after)
    start = int(sessions["start"][np.searchsorted(sessions["end"], after, "right")])
    return max(start, after // 60 * 60) + 60


def missing_minutes(instrument: Instrument, ends: Array, minutes: int) -> Array:
    """Count the minutes of trading that no bar covers, between each bar and the next."""
    if (np.diff(ends) <= 60 * minutes).all():
        return np.zeros(len(ends) - 1, np.int64)
    sessions = open_sessions(instrument, int(ends[0]), int(ends[-1]))
    return np.asarray(np.maximum(np.diff(trading_clock(sessions, ends)) - minutes, 0))


def trading_clock(sessions: Array, times: Array) -> Array:
    """Count the minutes of trading from the first session's opening to each time."""
    edges = np.column_stack([sessions["start"], sessions["end"]]).ravel()
    lengths = np.column_stack([np.zeros(len(sessions)), sessions["end"] - sessions["start"]])
    return np.asarray(np.rint(np.interp(times, edges, lengths.cumsum()) / 60).astype(np.int64))


def local_time(instrument: Instrument, moment: int) -> datetime:
    return datetime.fromtimestamp(int(moment), ZoneInfo(instrument.zone))


@lru_cache(maxsize=256)
def _sessions(instrument: Instrument, first_year: int, last_year: int) -> Array:
    years = range(first_year, last_year + 1)
    return np.concatenate([_year_sessions(instrument, year) for year in years], dtype=SESSION)


@lru_cache(maxsize=1024)
def _year_sessions(instrument: Instrument, year: int) -> Array:
    calendar = calendar_of(instrument)
    ordinals = range(date(year, 1, 1).toordinal(), date(year + 1, 1, 1).toordinal())
    days = filter(calendar.could_trade, map(date.fromordinal, ordinals))
    rows = [row for day in days for row in _day_sessions(instrument, calendar, day)]
    return np.array(rows, SESSION)


def _day_sessions(
    instrument: Instrument, calendar: Calendar, day: date
) -> Iterator[tuple[int, ...]]:
    spans = list(_spans(instrument, calendar, day))
    expires = near_expiry = False
    if instrument.expiry and day.month in instrument.expiry.months:
        expiry = calendar.expiry(day.year, day.month)
        expires = day == expiry
        near_expiry = 0 <= (day - expiry).days + expiry.weekday() <= 7
    limit = instrument.price_limit_on(day)
    days = day_number(day), day_number(calendar.before(day)), price_units(limit) if limit else 0
    flags = not calendar.trades(day), expires, near_expiry
    before, total = 0, sum(end - start for start, end in spans) // 60
    for start, end in spans:
        yield start, end, *days, before, total, *flags
        before += (end - start) // 60


def _spans(instrument: Instrument, calendar: Calendar, day: date) -> Iterator[tuple[int, int]]:
    zone = ZoneInfo(instrument.zone)
    for start, end in session_minutes(instrument.hours_on(day)):
        anchor = day
        if start < 0 and instrument.night == "previous-trading-day":
            eve = day - timedelta(3 if day.weekday() == 0 else 1)
            if not (calendar.trades(eve) and calendar.trades(day)):
                continue  # exchanges of this kind hold no night session next to a holiday
            anchor = eve + ONE_DAY
        midnight = datetime.combine(anchor, time(), zone)
        # Adding to an aware time moves the wall clock, so daylight saving is respected.
        opens, closes = (midnight + timedelta(minutes=minute) for minute in (start, end))
        yield int(opens.timestamp()), int(closes.timestamp())
