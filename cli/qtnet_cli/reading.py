"""Options that say how to read a file of bars, for every command that reads one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qtnet_cli.options import key_values

if TYPE_CHECKING:
    from qtnet.market.bars import Bars

Contract = Annotated[
    str | None, typer.Option(metavar="NAME", help="Say that the file holds this one contract.")
]
Reading = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="KEY=VALUE", help="Settle what the file leaves open."),
]


def read(file: Path, instrument: str, contract: str | None, reading: list[str] | None) -> "Bars":
    from qtnet.market.reader import ReadOptions, read_bars

    options: dict[str, object] = {"contract": contract, **key_values(reading)}
    return read_bars(file, instrument, ReadOptions(**options))  # type: ignore[arg-type]
