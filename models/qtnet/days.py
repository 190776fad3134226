"""Trading days as callers give them."""

from datetime import date, datetime
from typing import overload

from qtnet.errors import SettingError

Day = date | str


@overload
def as_day(day: Day) -> date: ...
@overload
def as_day(day: None) -> None: ...
def as_day(day: Day | None) -> date | None:
    if isinstance(day, datetime):
        return day.date()
    try:
        return day if day is None or isinstance(day, date) else date.fromisoformat(day)
    except (TypeError, ValueError):
        raise SettingError(f"{day!r} is not a date such as 2022-11-10") from None
