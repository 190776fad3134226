"""`qtnet evaluate`, and beside it `qtnet tables`."""

from datetime import date
from typing import Annotated

import typer

from qtnet_cli import learning, options, reading, reporting, sizing, tables
from qtnet_cli.output import print_json

app = typer.Typer()


@app.command()
def evaluate(
    context: typer.Context,
    file: options.BarFile,
    instrument: options.InstrumentName,
    start: Annotated[
        date | None,
        options.day_option("--from", "The first out-of-sample day; the middle one by default."),
    ] = None,
    until: options.Until = None,
    recipe: learning.RecipeName = None,
    config: learning.Config = None,
    settings: options.Settings = None,
    costs: options.Costs = "exchange",
    folds: Annotated[int, typer.Option(help="How many stretches to retrain for.")] = 3,
    seeds: learning.Seeds = 5,
    trials: Annotated[
        int | None,
        typer.Option(help="How many ideas you tried; by default, your evaluations of these bars."),
    ] = None,
    lots: sizing.Lots = None,
    equity_fraction: sizing.EquityFraction = None,
    capital: sizing.Capital = "1000000",
    daily_loss_limit: sizing.DailyLossLimit = None,
    drawdown_limit: sizing.DrawdownLimit = None,
    max_reversals_per_day: sizing.MaxReversals = None,
    flat_overnight: sizing.FlatOvernight = False,
    bar_minutes: options.BarMinutes = None,
    contract: reading.Contract = None,
    read: reading.Reading = None,
    device: learning.Device = "cpu",
    workers: learning.Workers = None,
    cluster: learning.Cluster = None,
    report: reporting.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Walk forward with several seeds, and say whether the result is an edge or could be luck."""
    from qtnet_trainer.config import load_recipe
    from qtnet_trainer.evaluation import walk_forward

    terms = sizing.terms(context)
    chosen = load_recipe(config, recipe, **options.key_values(settings))
    reporting.check_outputs(file, report)
    bars = reading.read(file, instrument, contract, read)
    with learning.running(workers, cluster) as runner:
        result = walk_forward.evaluate(
            bars,
            chosen,
            terms,
            start=start,
            until=until,
            folds=folds,
            seeds=seeds,
            trials=trials,
            bar_minutes=bar_minutes,
            device=device,
            runner=runner,
        )
    if report:
        from qtnet_trainer.report.pages import write_report

        counted = () if trials else ("--trials", str(result.judgement.trials))
        write_report(result, report, reporting.command_line(*counted))
    if as_json:
        print_json(result.summary)
    else:
        from qtnet_trainer.report.text import evaluation_text

        print(evaluation_text(result))


app.command()(tables.tables)
