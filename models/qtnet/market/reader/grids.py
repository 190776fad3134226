"""See text, Parquet, Feather and spreadsheets alike: as rows of cells."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import charset_normalizer
import polars as pl

from qtnet.errors import BarError
from qtnet.market.reader.sources import ZIP, Source

MAX_ROWS = 12_000_000
OVERFLOWS = "overflows"
SEPARATORS = ";\t|, "
PADDING = " \t\r\"'\0\xa0\u3000\ufeff"
_HEAD_ROWS, _HEAD_BYTES, _MAX_COLUMNS = 200, 2**16, 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:..)*[\0-9]{2}")  # in any of those encodings
_NUMBER = re.compile(r"[-+$]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Grid:
    """A table whose header, if it has one, is somewhere in `head`.

    `load(first, width, quick)` gives the rows from index `first` on, in `line` and columns named by
    their place. `quick` says what some columns seem to hold: plain numbers (None), or times of one
    format. If that is true of every row, they come as numbers and times, and otherwise as text.
    """

    name: str
    head: list[list[str]]
    load: Callable[[int, int, Mapping[int, str | None]], pl.DataFrame]
    separator: str = ""
    first_line: int = 1


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def could_be_bar(row: list[str]) -> bool:
    return len(row) >= 5 and sum(map(is_number, row)) >= 4


def grids(source: Source) -> list[Grid]:
    name = source.name
    with refusing_damage(name):
        start = source.read(_HEAD_BYTES)
        if start.startswith(b"PAR1"):
            return [
                _typed(name, pl.scan_parquet(source.content, glob=False, hive_partitioning=False))
            ]
        if start.startswith(b"ARROW1"):
            with _no_standard_error():
                return [
                    _typed(name, pl.scan_ipc(source.content, glob=False, hive_partitioning=False))
                ]
        if start.startswith(ZIP):
            return _sheets(source)
        if start.startswith(_OLD_EXCEL):
            raise BarError(f"{name} is an old or locked workbook: save it as plain xlsx or CSV")
        return [_text(source, start)]


def check_rows(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise BarError(f"{name} is past the limit of {MAX_ROWS:,} rows")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, csv.Error) as error:
        reason = str(error).partition("\n")[0][:100]
        raise BarError(f"{name} is damaged or cut short: {reason!r}") from error


@contextmanager
def _no_standard_error() -> Iterator[None]:
    """Polars panics at a damaged Feather file, and prints a backtrace before it raises."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _typed(name: str, table: pl.LazyFrame) -> Grid:
    check_rows(name, table.select(pl.len()).collect().item())
    schema = table.collect_schema()
    plain = [
        column
        for column, kind in schema.items()
        if not (kind.is_nested() or kind in (pl.Binary, pl.Duration))
    ]
    cells = [
        (pl.nth(place) if column in plain else pl.lit(None, pl.String)).alias(str(place))
        for place, column in enumerate(schema)
    ]
    frame = table.select(cells).collect()
    head = [schema.names(), *head_rows(frame)]
    return Grid(name, head, lambda first, *_: _lined(frame)[max(first - 1, 0) :], first_line=0)


def _sheets(source: Source) -> list[Grid]:
    import fastexcel

    try:
        book = fastexcel.read_excel(source.read())
        frames = {
            title: book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for title in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise OSError(error) from error
    return [_sheet(f"{source.name}/{title}", frame) for title, frame in frames.items()]


def _sheet(name: str, frame: pl.DataFrame) -> Grid:
    frame.columns = [str(place) for place in range(frame.width)]
    return Grid(name, head_rows(frame), lambda first, *_: _lined(frame)[first:])


def _lined(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_row_index("line", 1)


def head_rows(frame: pl.DataFrame) -> list[list[str]]:
    rows = frame.head(_HEAD_ROWS).cast(pl.String).fill_null("").rows()
    return [[cell.strip(PADDING) for cell in row] for row in rows]


def _text(source: Source, start: bytes) -> Grid:
    encoding = _encoding(source.name, start)
    head = start.decode(encoding, "replace")
    # Polars maps UTF-8 into memory as it lies; any other text is copied.
    if encoding != "utf_8" or "\n" not in head:
        whole = io.TextIOWrapper(io.BytesIO(source.read()), encoding, "replace").read()
        source, head = Source(source.name, whole.encode()), whole[:_HEAD_BYTES]
    lines = head.split("\n")[:_HEAD_ROWS]
    heads = {mark: [_cells(line, mark) for line in lines] for mark in SEPARATORS if mark in head}
    separator = _separator(heads)
    if separator == " " and "  " in head:  # columns that are lined up with spaces
        source = Source(source.name, re.sub(rb"(?m)^ +|(?<= ) +", b"", source.read()))
        heads[" "] = [_cells(" ".join(line.split()), " ") for line in lines]
    load = partial(_load_text, source, separator)
    return Grid(source.name, heads.get(separator, [lines[:1]]), load, separator)


def _separator(heads: dict[str, list[list[str]]]) -> str:
    """Take the first that yields bars: a comma beside a semicolon is a decimal one."""
    bars = {mark: sum(map(could_be_bar, rows)) for mark, rows in heads.items()}
    widest = max(heads, key=lambda mark: max(map(len, heads[mark])), default=",")
    return next((mark for mark in heads if 2 * bars[mark] > max(bars.values())), widest)


def _encoding(name: str, start: bytes) -> str:
    whole = _WHOLE_CHARACTERS.match(start)
    match = charset_normalizer.from_bytes(
        whole[0] if whole else start, cp_isolation=_ENCODINGS, threshold=1
    ).best()
    if match is None:
        raise BarError(f"{name} is not UTF-8, UTF-16 or GBK text, Parquet, Feather or xlsx")
    return match.encoding


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator))
    return [cell.strip(PADDING) for cell in cells[:_MAX_COLUMNS]]


def _load_text(
    source: Source, separator: str, first: int, width: int, quick: Mapping[int, str | None]
) -> pl.DataFrame:
    # One column more than the header has shows the rows that have too many cells.
    schema = {
        str(n): pl.String() if quick.get(n, "text") else pl.Float64() for n in range(width + 1)
    }
    table = pl.scan_csv(
        source.content,
        has_header=False,
        separator=separator,
        skip_lines=first,
        schema=schema,
        n_rows=MAX_ROWS + 1,
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        glob=False,
    ).with_row_index("line", first + 1)
    times = (
        pl.col(str(place)).str.to_datetime(spelling, time_unit="ms", cache=False)
        for place, spelling in quick.items()
        if spelling
    )
    overflows = pl.col(str(width)).str.contains(f"[^{PADDING}]").alias(OVERFLOWS)
    try:
        return table.with_columns(*times, overflows).drop(str(width)).collect()
    except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
        if quick:
            return _load_text(source, separator, first, width, {})
        with source.open() as lines:
            for number, line in enumerate(lines, 1):
                if number > first and line.count(b'"') % 2:
                    raise OSError(
                        f"line {number} has a quotation mark that is never closed"
                    ) from None
        raise
