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
    from qtnet.market.findings import examine
    from qtnet.market.reader import read_file
    from qtnet_cli.checking import check_lines, check_summary

    found = read_file(file, instrument, reading.read_options(contract, read))
    if as_json:
        print_json(check_summary(found, examine(found.bars)))
    else:
        print_figures(check_lines(found, examine(found.bars)))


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
    from qtnet.market.frames import write_bars
    from qtnet.market.instrument import load_instrument
    from qtnet.market.synthetic import PlantedMarket

    bars = PlantedMarket(edge).bars(load_instrument(instrument), days, seed)
    write_bars(bars, out)
    print(f"Wrote {len(bars)} made-up bars, {bars.day(0)} to {bars.day(-1)}, to {out}")
