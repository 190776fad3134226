"""Options that set an account's terms, for the commands that trade a file of bars."""

from typing import Annotated

import typer

Lots = Annotated[str | None, typer.Option(metavar="N", help="The size; one by default.")]
EquityFraction = Annotated[
    float | None, typer.Option(help="Size each position at this multiple of equity.")
]
Capital = Annotated[str, typer.Option(metavar="X", help="The money to start with.")]
DailyLossLimit = Annotated[
    float | None, typer.Option(help="Halt on losing this fraction in a day.")
]
DrawdownLimit = Annotated[
    float | None, typer.Option(help="Halt on falling this fraction from the peak.")
]
MaxReversals = Annotated[int | None, typer.Option(help="Reverse at most this often in a day.")]
FlatOvernight = Annotated[
    bool, typer.Option("--flat-overnight", help="Close at the open of each day's last bar.")
]
