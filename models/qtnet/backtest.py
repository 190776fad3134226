"""Loop the step over history."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from qtnet.account.book import CLOSE
from qtnet.account.metrics import Metrics, daily_returns, measure
from qtnet.account.risk import HALT_REASONS, HALTED
from qtnet.account.terms import Terms
from qtnet.accounts import Accounts
from qtnet.compiled import Array, Record
from qtnet.errors import BarError
from qtnet.market.bars import Bars
from qtnet.market.frames import local_times
from qtnet.market.hours import local_time
from qtnet.money import MONEY_SCALE, PRICE_SCALE, cents
from qtnet.policy.checkpoint import Checkpoint
from qtnet.policy.signal import SCRIPTED, SIDE_NAMES
from qtnet.policy.strategy import Strategy, load_strategy, model_strategy


@dataclass(frozen=True, eq=False)
class Backtest:
    """One run. `bars` are the traded ones, with one of `marks` for each."""

    bars: Bars
    strategy: Strategy
    terms: Terms
    marks: Array
    entries: Array
    book: Record

    @cached_property
    def day_end_equity(self) -> Array:
        return np.asarray(self.marks["equity"][np.append(self.bars.day_starts()[1:], 0) - 1])

    @cached_property
    def daily_returns(self) -> Array:
        return daily_returns(cents(self.terms.capital), self.day_end_equity)

    @cached_property
    def metrics(self) -> Metrics:
        year = self.bars.instrument.days_per_year
        return measure(self.book, cents(self.terms.capital), self.day_end_equity, year)

    @property
    def signals(self) -> pl.DataFrame:
        """The signal at each bar's close."""
        sides = pl.Series("side", SIDE_NAMES).gather(self.marks["side"] % 3)
        return pl.DataFrame([self._times(), sides])

    @property
    def equity(self) -> pl.DataFrame:
        """Equity and the lots held at each bar's close."""
        lots = pl.Series("lots", self.marks["position"] * float(self.bars.instrument.lot_step))
        equity = pl.Series("equity", self.marks["equity"] / MONEY_SCALE)
        return pl.DataFrame([self._times(), equity, lots])

    @property
    def fills(self) -> pl.DataFrame:
        """Each fill, at the end time of the bar that booked it."""
        fills = self.entries[self.entries["kind"] <= CLOSE]
        return pl.DataFrame(
            {
                "time": self._times().gather(fills["row"]),
                "side": np.where(fills["quantity"] > 0, "buy", "sell"),
                "lots": np.abs(fills["quantity"]) * float(self.bars.instrument.lot_step),
                "price": fills["price"] / PRICE_SCALE,
                "fee": fills["fee"] / MONEY_SCALE,
                "effect": np.where(fills["kind"] == CLOSE, "close", "open"),
                "roll": np.ascontiguousarray(fills["roll"]),
            }
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know to weigh the figures."""
        return list(self._notes())

    def _times(self) -> pl.Series:
        return local_times(self.bars.instrument, self.bars.rows["time"])

    def _notes(self) -> Iterator[str]:
        instrument, rows, marks = self.bars.instrument, self.bars.rows, self.marks
        if instrument.made_up:
            yield "The prices are made up."
        if rows["hides_roll"].any():
            yield (
                "The bars name no contract, so each overnight gap from the Monday of an expiry "
                "week to the Monday after is treated as a roll. If they are all of one contract, "
                "say so with --contract NAME."
            )
        if instrument.perpetual and not rows["funding"].any():
            yield "The bars carry no funding rates, so funding on this perpetual is not counted."
        if marks["status"][-1] >= HALTED:
            moment = local_time(instrument, rows["time"][(marks["status"] >= HALTED).argmax()])
            yield f"The account halted at {moment}: {HALT_REASONS[marks['status'][-1]]}."
        if not marks["due"].any():
            yield f"The strategy never left its warm-up of {self.strategy.lines.n} whole days."
        elif not self.book["fills"] and marks["target"][:-1].any():
            yield "No position was opened: the capital does not cover its margin."


def backtest(
    bars: Bars,
    strategy: str | Strategy | Checkpoint,
    terms: Terms | None = None,
    start: date | None = None,
    until: date | None = None,
) -> Backtest:
    """Trade the days from `start` to `until`, both included. Earlier bars only warm up."""
    if isinstance(strategy, str):
        strategy = load_strategy(strategy)
    elif isinstance(strategy, Checkpoint):
        strategy = model_strategy(strategy)
    strategy.check_bar_length(bars.minutes)
    kept = bars.until(until)
    first = kept.count_before(start) if start else 0
    if first == len(kept):
        wanted = f"from {start or 'the start'} until {until or 'the end'}"
        raise BarError(f"no bars {wanted}: they run from {bars.day(0)} to {bars.day(-1)}")
    return _run(kept[:first], kept[first:], strategy, terms or Terms(), np.zeros(0))


def backtest_sides(bars: Bars, sides: Array, terms: Terms | None = None) -> Backtest:
    """Trade given signals (1, -1 or 0), one for each of the last `len(sides)` bars."""
    first = len(bars) - len(sides)
    return _run(bars[:first], bars[first:], Strategy("given", SCRIPTED), terms or Terms(), sides)


def _run(warm_up: Bars, bars: Bars, strategy: Strategy, terms: Terms, nudges: Array) -> Backtest:
    account = Accounts.open(bars.instrument, strategy, terms, int(bars.rows["time"][0]))
    account.advance(warm_up)
    marks, entries, _ = account.advance(bars, nudges=nudges)
    return Backtest(bars, strategy, terms, marks, entries, account.states[0]["book"])
