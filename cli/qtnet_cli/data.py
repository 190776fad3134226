"""`qtnet data`."""

from pathlib import Path
from typing import Annotated

import typer

from qtnet_cli import options, reading
from qtnet_cli.output import print_figures, print_json

app = typer.Typer(help="Check and make files of bars.", no_args_is_help=True)


@app.command()
def check(
    file: options.BarFile,
    instrument: options.InstrumentName,
    contract: reading.Contract = None,
    read: reading.Reading = None,
    as_json: options.AsJson = False,
) -> None:
    """Read a file and say what it holds."""
    from qtnet.market.hours import local_time

    bars = reading.read(file, instrument, contract, read)
    first, last = (local_time(bars.instrument, t).isoformat() for t in bars.rows["time"][[0, -1]])
    found = {"bars": len(bars), "first": first, "last": last, "bar_minutes": bars.minutes}
    (print_json if as_json else print_figures)(found)


@app.command()
def synth(
    out: Annotated[Path, typer.Argument(help="The CSV or Parquet file to write.")],
    instrument: options.InstrumentName = "DEMO",
    days: int = 500,
    edge: Annotated[
        float, typer.Option(min=0, max=1, help="The drift in volatilities a bar; 0 is pure noise.")
    ] = 0.08,
    seed: options.Seed = 0,
) -> None:
    """Write made-up minute bars with a planted edge."""
    from qtnet.market.frames import bars_frame, write_frame
    from qtnet.market.instrument import load_instrument
    from qtnet.market.synthetic import PlantedMarket

    bars = PlantedMarket(edge).bars(load_instrument(instrument), days, seed)
    write_frame(bars_frame(bars), out)
    print(f"Wrote {len(bars)} made-up bars, {bars.day(0)} to {bars.day(-1)}, to {out}")
