"""Play stored or made-up bars as if they were arriving now."""

import time

import numpy as np

from qtnet.market.bars import Bars
from qtnet_service.engine.work import Clock

_MOST_AT_ONCE = 2000


class ReplayFeed:
    """Releases one bar for each bar's length of market time, skipping nights and lunch."""

    def __init__(
        self, source: str, bars: Bars, speed: float, clock: Clock = time.monotonic
    ) -> None:
        self.source, self.instrument = source, bars.instrument
        self._bars, self._clock = bars, clock
        self._times = np.ascontiguousarray(bars.rows["time"])
        self._seconds_a_bar = 60 * bars.minutes / speed
        self._released_at = clock()
        self.interval_seconds = min(max(self._seconds_a_bar, 0.05), 1.0)

    def bars_after(self, newest_time: int) -> Bars:
        due = int((self._clock() - self._released_at) / self._seconds_a_bar)
        self._released_at += due * self._seconds_a_bar
        first = int(np.searchsorted(self._times, newest_time, "right"))
        return self._bars[first : first + min(due, _MOST_AT_ONCE)]
