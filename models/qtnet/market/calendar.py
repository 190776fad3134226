"""Which days an instrument trades, and when its contracts expire."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from qtnet.errors import InstrumentError
from qtnet.market.instrument import Instrument

ONE_DAY = timedelta(days=1)
_EPOCH = date(1970, 1, 1).toordinal()
_FRIDAY = 4


def day_number(day: date) -> int:
    """Count days since 1970-01-01, which is how arrays and the database hold a trading day."""
    return day.toordinal() - _EPOCH


def day_date(number: int) -> date:
    return date.fromordinal(int(number) + _EPOCH)


@dataclass(frozen=True)
class Calendar:
    """An instrument's trading days. Past `known_until`, every weekday counts as one."""

    weekends: bool
    holidays: frozenset[date]
    known_until: date

    def could_trade(self, day: date) -> bool:
        """Tell whether the day has sessions, unless it is a holiday."""
        return self.weekends or day.weekday() <= _FRIDAY

    def trades(self, day: date) -> bool:
        return self.could_trade(day) and day not in self.holidays

    def before(self, day: date) -> date:
        day -= ONE_DAY
        while not self.trades(day):
            day -= ONE_DAY
        return day

    def on_or_after(self, day: date) -> date:
        while not self.trades(day):
            day += ONE_DAY
        return day

    def expiry(self, year: int, month: int) -> date:
        """Return the month's third Friday, moved later if that is a holiday."""
        fifteenth = date(year, month, 15)
        return self.on_or_after(fifteenth + timedelta((_FRIDAY - fifteenth.weekday()) % 7))


@cache
def calendar_of(instrument: Instrument) -> Calendar:
    holidays, known_until = _exchange_holidays(instrument.calendar)
    # Holidays are announced a year at a time, so a listed one vouches for its whole year.
    years_listed = (date(day.year, 12, 31) for day in instrument.holidays)
    return Calendar(
        weekends=instrument.calendar == "always",
        holidays=holidays | set(instrument.holidays),
        known_until=max([known_until, *years_listed]),
    )


@cache
def _exchange_holidays(name: str) -> tuple[frozenset[date], date]:
    if name in ("always", "weekdays"):
        return frozenset(), date.max
    import exchange_calendars  # slow to import, and many instruments never need it

    if name not in exchange_calendars.get_calendar_names():
        raise InstrumentError(
            f"calendar: {name!r} is not 'weekdays', 'always' or an exchange_calendars name"
        )
    calendar = exchange_calendars.get_calendar(name)
    bound = calendar.bound_max()
    holidays = frozenset(day.item() for day in calendar.day.holidays)
    return holidays, date.max if bound is None else bound.date()
