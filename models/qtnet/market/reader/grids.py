"""See text, Parquet, Feather and spreadsheets alike: as rows of cells."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import charset_normalizer
import polars as pl

from qtnet.errors import BarError
from qtnet.market.reader.sources import ZIP, Source

MAX_ROWS = 12_000_000
SEPARATORS = ";\t|, "
PADDING = " \t\r\"'\0\xa0\u3000\ufeff"
_HEAD_ROWS, _HEAD_BYTES, _MAX_COLUMNS = 200, 2**17, 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
_NUMBER = re.compile(r"[-+$]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Grid:
    """A table whose header, if it has one, is somewhere in `head`.

    `load(first, width, numeric)` gives the rows from index `first` on, in columns named by their
    place. The columns in `numeric` come as numbers if all that they hold is plain numbers.
    """

    name: str
    head: list[list[str]]
    load: Callable[[int, int, Collection[int]], pl.DataFrame]
    separator: str = ""
    first_line: int = 1


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def could_be_bar(row: list[str]) -> bool:
    return len(row) >= 5 and sum(map(is_number, row)) >= 4


def grids(source: Source) -> list[Grid]:
    name = source.name
    with refusing_damage(name):
        if source.content.startswith(b"PAR1"):
            return [_typed(name, pl.scan_parquet(io.BytesIO(source.take())))]
        if source.content.startswith(b"ARROW1"):
            return [_typed(name, pl.scan_ipc(io.BytesIO(source.take())))]
        if source.content.startswith(ZIP):
            return _sheets(source)
        if source.content.startswith(_OLD_EXCEL):
            raise BarError(f"{name} is an old or locked workbook: save it as plain xlsx or CSV")
        return [_text(source)]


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
    head = [schema.names(), *_head(frame)]
    return Grid(name, head, lambda first, *_: frame[max(first - 1, 0) :], first_line=0)


def _sheets(source: Source) -> list[Grid]:
    import fastexcel

    try:
        book = fastexcel.read_excel(source.take())
        frames = {
            title: book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for title in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise OSError(error) from error
    return [_sheet(f"{source.name}/{title}", frame) for title, frame in frames.items()]


def _sheet(name: str, frame: pl.DataFrame) -> Grid:
    frame.columns = [str(place) for place in range(frame.width)]
    return Grid(name, _head(frame), lambda first, *_: frame[first:])


def _head(frame: pl.DataFrame) -> list[list[str]]:
    rows = frame.head(_HEAD_ROWS).cast(pl.String).fill_null("").rows()
    return [[cell.strip(PADDING) for cell in row] for row in rows]


def _text(source: Source) -> Grid:
    text = _utf8(source)
    if b"\n" not in text[:_HEAD_BYTES]:
        text = text.replace(b"\r", b"\n")
    lines = text[:_HEAD_BYTES].decode(errors="ignore").split("\n")[:_HEAD_ROWS]
    heads = {
        mark: [_cells(line, mark) for line in lines]
        for mark in SEPARATORS
        if mark in "".join(lines)
    }
    separator = max(heads, key=lambda mark: sum(map(could_be_bar, heads[mark])), default=",")
    load = partial(_load_text, text, separator)
    return Grid(source.name, heads.get(separator, [lines[:1]]), load, separator)


def _utf8(source: Source) -> bytes:
    text = charset_normalizer.from_bytes(
        source.take(), cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1
    ).best()
    if text is None:
        raise BarError(f"{source.name} is not UTF-8, UTF-16 or GBK text, Parquet, Feather or xlsx")
    return text.output()


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator))
    return [cell.strip(PADDING) for cell in cells[:_MAX_COLUMNS]]


def _load_text(
    text: bytes, separator: str, first: int, width: int, numeric: Collection[int]
) -> pl.DataFrame:
    # One column more than the header has shows the rows that have too many cells.
    schema = {str(n): pl.Float64() if n in numeric else pl.String() for n in range(width + 1)}
    try:
        return pl.scan_csv(
            text,
            has_header=False,
            separator=separator,
            skip_lines=first,
            schema=schema,
            n_rows=MAX_ROWS + 1,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        ).collect()
    except pl.exceptions.ComputeError:
        if numeric:
            return _load_text(text, separator, first, width, ())
        for number, line in enumerate(io.BytesIO(text), 1):
            if number > first and line.count(b'"') % 2:
                raise OSError(f"line {number} has a quotation mark that is never closed") from None
        raise
