"""Tell instruments and contracts apart, and follow the main contract."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import polars as pl

from qtnet.compiled import Array
from qtnet.errors import BarError
from qtnet.market.calendar import day_date
from qtnet.market.instrument import Instrument
from qtnet.market.reader.options import ReadOptions
from qtnet.market.reader.rows import Rows

_MONTH_CODES = "FGHJKMNQUVXZ"
_DATED = tuple(
    re.compile(rf"(?<![A-Z0-9]){pattern}(?![A-Z0-9])")
    for pattern in (
        r"(?P<product>[A-Z]{1,3})(?P<year>\d\d?)(?P<month>0[1-9]|1[0-2])",  # IF2401, TA401
        rf"(?P<product>\d?[A-Z]{{1,3}}?\d?)_?(?P<month>[{_MONTH_CODES}])(?P<year>(?:20)?\d\d|\d)",
        r"(?P<product>[A-Z]{1,3}) (?P<month>0[1-9]|1[0-2])-(?P<year>\d\d)",  # ES 03-24
        r"(?P<product>[A-Z]{5,})[_-](?P<year>\d\d)(?P<month>0[1-9]|1[0-2])\d\d",  # BTCUSDT_240329
    )
)
_SERIES = r"[A-Z]{1,2}\d\d?|[A-Z]{1,3}(00+|88+|889|99+|L\d)"  # IF0 is no January contract of I
_CONTINUOUS = re.compile(
    rf"(?<![A-Z0-9])({_SERIES})(?![A-Z0-9])|[@!=]|主力|主连|连续|指数|HOT|\.[CVN]\.\d"
)
# ES_M1.csv holds minutes, and no June contract.
_LOOKALIKE = re.compile(rf"{_SERIES}|.*_(M1|M5|M15|M30|H1|H4)")
_MOST_NAMES = 5000


@dataclass(frozen=True)
class Dated:
    """A contract's name, taken apart."""

    name: str
    product: str
    year: str
    month: int

    def expiry(self, seen_in: int) -> tuple[int, int]:
        """Give the year and month, for a contract that traded in the year `seen_in`."""
        cycle = 10 ** min(len(self.year), 2)
        return seen_in + (int(self.year) - seen_in + 1) % cycle - 1, self.month


def dated(name: str) -> Dated | None:
    for pattern in _DATED:
        if (found := pattern.search(name.upper())) and not _LOOKALIKE.fullmatch(found[0]):
            month = _MONTH_CODES.find(found["month"]) + 1 or int(found["month"])
            return Dated(found[0], found["product"], found["year"], month)
    return None


def name_contracts(rows: Rows, instrument: Instrument, options: ReadOptions, named: bool) -> None:
    """Keep one instrument's rows. Leave a `name` column only if it names contracts.

    A continuous series, such as IF9999, is no contract: taken as one, its rolls would be profit.
    """
    if "name" not in rows.frame or rows.frame["name"].replace("", None).is_null().all():
        _name_by_file(rows, options)
    if "name" not in rows.frame:
        return
    rows.frame = rows.frame.with_columns(pl.col("name").replace("", None))
    names = rows.frame["name"].drop_nulls().unique(maintain_order=True).to_list()
    if len(names) > _MOST_NAMES:
        raise rows.error(0, "too many symbols: skip their column with --read columns=")
    contracts = {name: _contract(name, instrument, named) for name in names}
    products = {name: _product(name, contracts[name]) for name in names}
    kept = _chosen(rows, options, contracts, products)
    if kept != names:
        rows.leave_out(
            ~rows.frame["name"].is_in(kept).fill_null(False), "as they are another symbol's"
        )
    _note_other_product(rows, instrument, kept[0])
    column = pl.col("name").replace_strict(contracts, default=None, return_dtype=pl.String)
    rows.frame = rows.frame.with_columns(column)
    if options.contract or not any(contracts[name] for name in kept):
        rows.frame = rows.frame.drop("name")


def _contract(name: str, instrument: Instrument, named: bool) -> str | None:
    if found := dated(name):
        return found.name
    continuous = _CONTINUOUS.search(name.upper()) or name.upper() == instrument.symbol.upper()
    return name[:64] if named and name.isprintable() and not continuous else None


def _product(name: str, contract: str | None) -> str:
    found = dated(name)
    return found.product if found else "unknown contracts" if contract else name


def _chosen(
    rows: Rows, options: ReadOptions, contracts: dict[str, str | None], products: dict[str, str]
) -> list[str]:
    names = list(contracts)
    if options.symbol:
        wanted = options.symbol.upper()
        names = [n for n in names if n.upper() == wanted] or [
            n for n in names if wanted in (products[n].upper(), contracts[n])
        ]
        if not names:
            raise rows.error(0, f"--read symbol={options.symbol} is none of {_listed(contracts)}")
    if options.contract and len({contracts[name] or name for name in names}) > 1:
        wanted = options.contract.upper()
        names = [n for n in names if wanted in (n.upper(), contracts[n])]
        if not names:
            raise rows.error(0, f"--contract {options.contract} is none of {_listed(contracts)}")
    if other := next((name for name in names if products[name] != products[names[0]]), None):
        choices = dict.fromkeys(products[n] if dated(n) else n for n in names)
        raise rows.error(
            (rows.frame["name"] == other).arg_max() or 0,
            f"there are several instruments ({_listed(choices)}): "
            f"choose one with --read symbol={next(iter(choices))}",
        )
    return names


def _listed(names: Iterable[str]) -> str:
    return repr(", ".join(names)[:120])[1:-1]


def _note_other_product(rows: Rows, instrument: Instrument, name: str) -> None:
    found = dated(name)
    letters = found.product if found else "".join(re.findall(r"^[A-Z]+?(?=L?\d+(?:\.|$))", name))
    if letters not in f"{instrument.symbol} {instrument.feed_symbols.sina}".upper():
        rows.notes.append(f"the bars are of {name!r}, but the instrument is {instrument.symbol}")


def _name_by_file(rows: Rows, options: ReadOptions) -> None:
    """Name rows after their files, where those are of several contracts or symbols."""
    rows.frame = rows.frame.drop("name", strict=False)
    stems = [PurePath(file).name for file in rows.files]
    if len(stems) == 1:
        return
    found = [dated(stem) for stem in stems]
    if all(found) and not _by_month(rows, [contract for contract in found if contract]):
        names = pl.Series([contract.name for contract in found if contract])
        rows.frame = rows.frame.with_columns(name=names.gather(rows.frame["file"]))
    elif options.symbol:
        word = re.compile(rf"(?<![A-Z]){re.escape(options.symbol.upper())}(?![A-Z])")
        others = np.array([not word.search(stem.upper()) for stem in stems])
        rows.leave_out(others[rows.frame["file"].to_numpy()], "as they are another symbol's")


def _by_month(rows: Rows, contracts: list[Dated]) -> bool:
    """IF2401.csv may hold January 2024 of a continuous series, and not the January contract."""
    time = pl.col("time") // 86_400
    spans = rows.frame.group_by("file").agg(first=time.min() + 3, last=time.max() - 1)
    return (
        all(
            contracts[file].expiry(day.year) == (day.year, day.month)
            for file, first, last in spans.iter_rows()
            for day in (day_date(min(first, last)), day_date(last))
        )
        and len({contract.product for contract in contracts}) == 1
    )


def follow_main_contract(rows: Rows, days: Array) -> None:
    """Where contracts trade side by side, keep each day the one with most volume the day before.

    The choice never goes back to an earlier expiry, and the first day, with no day before it,
    takes the nearest. So no day's choice depends on what happened on that day.
    """
    frame = rows.frame.with_columns(day=pl.Series(days), name=pl.col("name").fill_null(""))
    clash = np.flatnonzero(np.diff(rows.time) == 0)[0] + 1
    first_days = dict(frame.group_by("name").agg(pl.col("day").min()).iter_rows())
    expiries = {n: c.expiry(day_date(d).year) for n, d in first_days.items() if (c := dated(n))}
    if len(expiries) < len(first_days) or "volume" not in frame or not frame["volume"].sum():
        raise BarError(
            f"{rows.where(int(clash))}: several instruments or contracts trade side by side "
            f"({_listed(sorted(first_days))}), and no volume and expiry tell the main one: "
            f"choose one with --read symbol={max(first_days)}"
        )
    volumes: dict[int, dict[str, float]] = {}
    for day, name, volume in frame.group_by("day", "name").agg(pl.sum("volume")).iter_rows():
        volumes.setdefault(day, {})[name] = volume
    chosen, held = {}, (0, 0)
    yesterday: dict[str, float] = {}
    for day, today in sorted(volumes.items()):
        open_to = sorted((expiries[name], name) for name in today if expiries[name] >= held)
        if open_to:
            held, chosen[day] = max(open_to, key=lambda one: yesterday.get(one[1], 0))
        yesterday = today
    main = frame["day"].replace_strict(chosen, default=None, return_dtype=pl.String)
    rows.leave_out(frame["name"].ne_missing(main), "as they are not of that day's main contract")
