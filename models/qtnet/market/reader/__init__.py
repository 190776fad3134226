"""Read a file of bars."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from qtnet.errors import BarError
from qtnet.market.bars import PRICES, Bars, bar_length, code_contracts, make_bars
from qtnet.market.hours import locate, sessions_between
from qtnet.market.instrument import Instrument, load_instrument


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot always say for itself."""

    contract: str | None = None
    time_marks: Literal["start", "end"] | None = None


def read_bars(
    path: str | Path, instrument: str | Path | Instrument, options: ReadOptions | None = None
) -> Bars:
    """Read CSV or Parquet with the columns time, open, high, low and close."""
    path, options = Path(path), options or ReadOptions()
    if not isinstance(instrument, Instrument):
        instrument = load_instrument(instrument)
    if not path.exists():
        raise BarError(f"{path}: no such file")
    try:
        frame = _read(path, instrument)
        columns = {
            name: frame[name].cast(pl.Float64).to_numpy()
            for name in (*PRICES, "volume", "funding")
            if name in PRICES or name in frame
        }
    except (pl.exceptions.PolarsError, OSError) as error:
        raise BarError(f"{path}: {str(error).splitlines()[0]}") from error
    times = frame["time"].dt.epoch("s").to_numpy()
    minutes = bar_length(times)
    marks = options.time_marks or _time_marks(instrument, times, minutes)
    columns["time"] = times + (60 * minutes if marks == "start" else 0)
    named = "contract" in frame and not options.contract
    columns["contract"], contracts = code_contracts(
        frame["contract"].to_list() if named else [options.contract]
    )
    ends = columns["time"]
    inside = locate(sessions_between(instrument, int(ends[0]), int(ends[-1])), ends)[1]
    if 0.9 < inside.mean() < 1:
        warnings.warn(f"{(~inside).sum()} rows outside the hours are left out", stacklevel=2)
        columns = {name: v[inside] if len(v) > 1 else v for name, v in columns.items()}
    return make_bars(instrument, columns, minutes, contracts)


def _read(path: Path, instrument: Instrument) -> pl.DataFrame:
    frame = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
    time = frame["time"].str.to_datetime() if frame["time"].dtype == pl.String else frame["time"]
    if getattr(time.dtype, "time_zone", None) is None:
        time = time.dt.replace_time_zone(instrument.zone)
    return frame.with_columns(time).sort("time")


def _time_marks(instrument: Instrument, times: np.ndarray, minutes: int) -> str:
    sessions = sessions_between(instrument, int(times[0]), int(times[-1]))
    as_ends, as_starts = (locate(sessions, times + shift)[1].sum() for shift in (0, 60 * minutes))
    if as_starts == as_ends:
        return "start" if times[0] in sessions["start"] else "end"
    return "start" if as_starts > as_ends else "end"
