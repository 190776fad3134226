"""What is traded: an instrument's hours, size, fees and limits, read from TOML."""

import re
import tomllib
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from qtnet.errors import InstrumentError, SettingError, describe

BUILT_IN = Path(__file__).parent / "instruments"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
DAY_MINUTES = 1440
_SESSION = re.compile(r"([01]\d|2[0-3]):([0-5]\d)-([01]\d|2[0-3]|24(?=:00)):([0-5]\d)")

Positive = Annotated[Decimal, Field(gt=0, le=10**8, decimal_places=8)]
Amount = Annotated[Decimal, Field(ge=0, le=10**8, decimal_places=8)]
Rate = Annotated[Decimal, Field(ge=0, lt=1, decimal_places=8)]


@lru_cache
def session_minutes(hours: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    """Give each session's start and end in minutes from the trading day's midnight.

    The last session ends on the trading day, so a night session before it comes out negative.
    """
    sessions: list[tuple[int, int]] = []
    following = DAY_MINUTES
    for text in reversed(hours):
        match = _SESSION.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not of the form 09:30-11:30")
        start, end = (int(match[i]) * 60 + int(match[i + 1]) for i in (1, 3))
        length = (end - start) % DAY_MINUTES or DAY_MINUTES
        end = following - (following - end) % DAY_MINUTES
        following = end - length
        sessions.insert(0, (following, end))
    if not sessions or sessions[-1][1] - sessions[0][0] > DAY_MINUTES:
        raise ValueError("list a day's sessions in the order they trade, within 24 hours")
    return tuple(sessions)


def _checked_hours(hours: tuple[str, ...]) -> tuple[str, ...]:
    session_minutes(hours)
    return hours


def _checked_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Asia/Shanghai") from None
    return name


Hours = Annotated[tuple[str, ...], AfterValidator(_checked_hours)]


class Frozen(BaseModel):
    """A value that refuses keys it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def checked(cls, **keys: Any) -> Self:
        """Build from a user's values, or raise `SettingError` naming the key."""
        try:
            return cls.model_validate(keys)
        except ValidationError as error:
            raise SettingError(describe(error)) from error


class Fees(Frozen):
    """What the exchange charges on a fill."""

    rate: Rate = Decimal(0)
    close_today_rate: Rate | None = None
    per_lot: Amount = Decimal(0)


class Era(Frozen):
    """Rules that held up to and including a past day."""

    until: date
    hours: Hours | None = None
    price_limit: Rate | None = None


class Expiry(Frozen):
    """Dated contracts expire on the third Friday of these months, or the next trading day."""

    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = Field(min_length=1)
    price_limit: Rate | None = None


class FeedSymbols(Frozen):
    """What each live feed calls the instrument."""

    sina: str | None = Field(default=None, pattern=NAME_PATTERN)
    binance: str | None = Field(default=None, pattern=NAME_PATTERN)


class Instrument(Frozen):
    """One market. `docs/instruments.md` explains each key."""

    symbol: str = Field(pattern=NAME_PATTERN)
    name: str = ""
    currency: str = "USD"
    zone: Annotated[str, AfterValidator(_checked_zone)]
    hours: Hours
    night: Literal["previous-day", "previous-trading-day"] = "previous-day"
    calendar: str = "weekdays"
    holidays: tuple[date, ...] = ()
    days_per_year: int = Field(default=252, ge=1, le=366)
    multiplier: Positive
    lot_step: Positive = Decimal(1)
    tick: Positive
    settlement_tick: Positive | None = None
    slippage_points: Amount
    fees: Fees
    margin: Decimal = Field(gt=0, le=1, decimal_places=8)
    price_limit: Rate | None = None
    expiry: Expiry | None = None
    perpetual: bool = False
    made_up: bool = False
    earlier: tuple[Era, ...] = ()
    feed_symbols: FeedSymbols = FeedSymbols()

    @model_validator(mode="after")
    def _eras_are_in_order(self) -> Self:
        if any(one.until >= other.until for one, other in pairwise(self.earlier)):
            raise ValueError("earlier: list the oldest era first")
        return self

    def hours_on(self, day: date) -> tuple[str, ...]:
        return next((e.hours for e in self.earlier if day <= e.until and e.hours), self.hours)

    def price_limit_on(self, day: date) -> Decimal | None:
        limits = (e.price_limit for e in self.earlier if day <= e.until and e.price_limit)
        return next(limits, self.price_limit)

    def quantity(self, lots: Decimal) -> int:
        """Count `lots` in lot steps, the unit of every position inside."""
        steps = lots / self.lot_step
        if steps != steps.to_integral_value():
            raise SettingError(
                f"lots: {self.symbol} trades in steps of {self.lot_step}, not {lots}"
            )
        return int(steps)

    def lots(self, quantity: int) -> int | float:
        lots = int(quantity) * self.lot_step
        return int(lots) if lots == lots.to_integral_value() else float(lots)


def built_in_symbols() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_instrument(name: str | Path) -> Instrument:
    """Load a built-in instrument by its symbol, or the user's own from a TOML file."""
    symbol = str(name).upper()
    path = BUILT_IN / f"{symbol}.toml" if symbol in built_in_symbols() else Path(name)
    if not path.is_file():
        choices = ", ".join(built_in_symbols())
        raise InstrumentError(f"unknown instrument {str(name)!r}: give {choices} or a TOML file")
    try:
        # Text that is copied from a web page has no-break spaces, which TOML does not allow.
        text = path.read_text("utf-8-sig").replace("\xa0", " ")
        return Instrument.model_validate(tomllib.loads(text, parse_float=Decimal))
    except ValidationError as error:
        raise InstrumentError(f"{path}: {describe(error)}{_misspelled(error)}") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.rstrip().split("\n")[int(place[1]) - 1 if place else -1 :][:1]
        raise InstrumentError(f"{path}: {error} in {''.join(line)[:80]!r}") from error
    except (OSError, ValueError) as error:
        raise InstrumentError(f"{path} is not readable TOML in UTF-8: {error}") from error


def _misspelled(error: ValidationError) -> str:
    """Suggest what the first unknown key was meant to be."""
    tables = (Instrument, Fees, Expiry, Era, FeedSymbols)
    known = {key for table in tables for key in table.model_fields}
    for problem in error.errors():
        *table, key = map(str, problem["loc"] or [""])
        if problem["type"] != "extra_forbidden":
            continue
        if table and key in Instrument.model_fields:
            return f" (move {key} above the first [table])"
        if close := get_close_matches(key.lower(), sorted(known - {key}), 1):
            return f" (did you mean {close[0]}?)"
    return ""
