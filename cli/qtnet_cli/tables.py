"""`qtnet tables`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from qtnet_cli import learning, options, reading, reporting, sizing
from qtnet_cli.output import print_json, tell
from qtnet_trainer.evaluation import published


def tables(
    context: typer.Context,
    file: options.BarFile,
    instrument: options.InstrumentName,
    source: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The bars that Table III trains on.")
    ] = None,
    source_instrument: Annotated[str, typer.Option(help="What those bars are of.")] = "IF",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the tables and equity curves.")
    ] = Path("tables"),
    train_from: Annotated[
        date | None,
        options.day_option("--train-from", f"The first day to train on [{published.TRAIN_FROM}]."),
    ] = None,
    start: Annotated[
        date | None, options.day_option("--from", f"The first test day [{published.TEST_FROM}].")
    ] = None,
    until: Annotated[
        date | None, options.day_option("--until", f"The last test day [{published.TEST_UNTIL}].")
    ] = None,
    also: Annotated[
        list[str] | None, typer.Option(metavar="RECIPE", help="Add a recipe to Table I.")
    ] = None,
    config: learning.Config = None,
    settings: options.Settings = None,
    costs: options.Costs = "exchange",
    seeds: learning.Seeds = 5,
    lots: sizing.Lots = None,
    equity_fraction: sizing.EquityFraction = None,
    capital: sizing.Capital = "1000000",
    bar_minutes: options.BarMinutes = None,
    contract: reading.Contract = None,
    read: reading.Reading = None,
    device: learning.Device = "cpu",
    workers: learning.Workers = None,
    cluster: learning.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the paper's three experiments on your bars, by default over the paper's dates."""
    from qtnet_trainer.config import read_settings
    from qtnet_trainer.evaluation.tables import paper_tables
    from qtnet_trainer.report import pages, paper

    terms = sizing.terms(context)
    changes = read_settings(config) | options.key_values(settings)
    for bar_file in filter(None, (file, source)):
        reporting.check_outputs(bar_file, *(out / name for name in ("tables.html", *paper.FILES)))
    bars = reading.read(file, instrument, contract, read)
    other = reading.read(source, source_instrument, None, read) if source else None
    with learning.running(workers, cluster) as runner:
        result = paper_tables(
            bars,
            other,
            terms,
            train_from=train_from or published.TRAIN_FROM,
            start=start or published.TEST_FROM,
            until=until or published.TEST_UNTIL,
            seeds=seeds,
            settings=changes,
            also=also or (),
            bar_minutes=bar_minutes,
            device=device,
            runner=runner,
        )
    paper.write_files(result, out)
    pages.write_report(result, out / "tables.html", reporting.command_line())
    if as_json:
        print_json(result.summary)
    else:
        print(paper.markdown(result))
    tell(f"The tables and their equity curves are in {out / 'tables.html'}.")
