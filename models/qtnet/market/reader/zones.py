"""Move times from the clock that they were written on to UTC."""

import numpy as np
import polars as pl

from qtnet.compiled import Array
from qtnet.market.hours import sessions_between
from qtnet.market.instrument import Instrument
from qtnet.market.reader.options import split_zone
from qtnet.market.reader.rows import Rows

_COMMON_ZONES = (
    "UTC Asia/Shanghai America/New_York America/Chicago America/Los_Angeles Europe/London "
    "Europe/Berlin America/New_York+7 Europe/Athens Europe/Moscow Asia/Kolkata Asia/Tokyo UTC-5"
)
_SAMPLE = 3000


def on_whole_minutes(rows: Rows) -> bool:
    """Turn milliseconds into seconds. Tell whether they were last instants, such as 09:30:59."""
    written = rows.time
    minutes = (written + 1000) // 60_000
    early = minutes * 60_000 - written
    last_instants = False
    if early.any():
        last_instants = bool(np.mean((early == 1) | (early == 1000)) > 0.9)
        between = early < -1000
        if between.mean() > 0.1:
            raise rows.error(
                between.argmax(),
                "its time is not on a whole minute: ticks and bars of seconds are not read",
            )
        rows.leave_out(between, "as its time is not on a whole minute")
        minutes = minutes[~between]
    rows.set_time(minutes * 60)
    return last_instants


def move_to_utc(rows: Rows, zones: list[str]) -> None:
    """Move the rows that gave no offset, each from the zone of its file."""
    if set(zones) == {"UTC"} or rows.frame["utc"].all():
        return
    time, files = rows.time.copy(), rows.frame["file"].to_numpy()
    local = ~rows.frame["utc"].to_numpy()
    for zone in set(zones):
        these = local & (np.array(zones) == zone)[files]
        time[these] = _utc(time[these], zone)
    rows.set_time(time)
    rows.leave_out(time == 0, "as the clocks skipped its time when they went forward")


def share_outside(instrument: Instrument, times: Array) -> float:
    """Give the share of times that can neither start nor end a bar within the trading hours."""
    times = times[times > 0]
    if not len(times):
        return 1.0
    sessions = sessions_between(instrument, int(times.min()), int(times.max()))
    index = np.minimum(np.searchsorted(sessions["end"], times), len(sessions) - 1)
    return float(np.mean(times < sessions["start"][index]))


def sample_of(time: Array) -> Array:
    # A fixed stride could fall in step with the day, and see only one hour of it.
    return (
        time if len(time) <= _SAMPLE else time[np.random.default_rng(0).choice(len(time), _SAMPLE)]
    )


def better_zones(instrument: Instrument, written: Array, zone: str) -> list[str]:
    """List the zones, if any, in which far more of the written times lie in the trading hours."""
    now = share_outside(instrument, _utc(written, zone))
    if now * len(written) < 3 or now < 0.01:
        return []
    zones = dict.fromkeys([instrument.zone, *_COMMON_ZONES.split()])
    shares = {other: share_outside(instrument, _utc(written, other)) for other in zones}
    enough = min(now / 4, min(shares.values()) + 0.002)
    return [other for other, share in shares.items() if share <= enough]


def _utc(written: Array, zone: str) -> Array:
    """Give 0 for a time that the zone skips. One that it repeats is told by the order of rows."""
    name, ahead = split_zone(zone)
    wall = pl.Series((written - 60 * ahead) * 1000).cast(pl.Datetime("ms"))

    def convert(times: pl.Series, which: str) -> Array:
        zoned = times.dt.replace_time_zone(name, ambiguous=pl.Series([which]), non_existent="null")
        return zoned.dt.epoch("s").fill_null(0).to_numpy(writable=True)

    time = convert(wall, "null")
    unsure = np.flatnonzero(time == 0)
    if len(unsure):
        walls = written[unsure]
        forward = written[-1] >= written[0]
        walked = walls if forward else -walls
        again = np.concatenate([[False], walked[1:] <= np.maximum.accumulate(walked)[:-1]])
        early, late = (convert(wall.gather(unsure), which) for which in ("earliest", "latest"))
        time[unsure] = np.where(again == forward, late, early)
    return time
