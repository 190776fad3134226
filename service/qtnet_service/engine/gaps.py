"""Minutes of trading that no bar covers. They are reported, and never filled in."""

from typing import NamedTuple

import numpy as np

from qtnet.market.bars import Bars
from qtnet.market.hours import local_time, missing_minutes
from qtnet_service.store.alerts import Alert


class Gap(NamedTuple):
    """`minutes` are missing between the bars that end at `after` and at `before`."""

    after: int
    before: int
    minutes: int


def find_gaps(newest_time: int, bars: Bars) -> list[Gap]:
    """List the gaps from the newest stored bar to the last of `bars`."""
    ends = np.concatenate([[newest_time], bars.rows["time"]])
    missing = missing_minutes(bars.instrument, ends, bars.minutes)
    return [Gap(int(ends[i]), int(ends[i + 1]), int(missing[i])) for i in missing.nonzero()[0]]


def gap_alert(bars: Bars, gaps: list[Gap]) -> Alert:
    symbol, minutes = bars.instrument.symbol, sum(gap.minutes for gap in gaps)
    first, last = (local_time(bars.instrument, t) for t in (gaps[0].after, gaps[-1].before))
    message = f"{symbol} has no bars for {minutes} min of trading between {first} and {last}"
    return Alert(f"gap:{symbol}:{gaps[0].after}", "gap", message, symbol)
