"""Train a policy, and keep the one that did best on days held out from training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date

import numpy as np
import torch

from qtnet.account.terms import Costs, Terms
from qtnet.backtest import backtest
from qtnet.errors import BarError, SettingError
from qtnet.market.bars import Bars
from qtnet.policy.checkpoint import Checkpoint, Manifest
from qtnet.policy.features import LOOKBACK_DAYS
from qtnet.policy.network import Network
from qtnet.policy.signal import NETWORK
from qtnet.policy.strategy import Strategy
from qtnet_trainer.environment import Environment
from qtnet_trainer.rdpg import run_rdpg
from qtnet_trainer.recipe import Recipe, make_recipe

MIN_DAYS = 15
MAX_SEED = 2**32 - 1

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""


def train(
    bars: Bars,
    recipe: str | Recipe | None = None,
    *,
    until: date | None = None,
    costs: Costs = "exchange",
    seed: int = 0,
    bar_minutes: int | None = None,
    device: str = "cpu",
    progress: Progress = lambda done, total: None,
) -> Checkpoint:
    """Learn from the days up to and including `until`. Later bars are never looked at."""
    recipe = recipe if isinstance(recipe, Recipe) else make_recipe(recipe)
    if not 0 <= seed <= MAX_SEED:
        raise SettingError(f"seed: give 0 to {MAX_SEED}, not {seed}")
    bars, terms, minutes = bars.until(until), Terms(costs=costs), bar_minutes or bars.minutes
    starts = bars.day_starts()
    if len(starts) < MIN_DAYS:
        raise BarError(
            f"too few days to train: {len(starts)}, where at least {MIN_DAYS} are needed"
        )
    held_out_days = max(round(recipe.held_out_share * len(starts)), 3)
    environment = Environment(bars[: starts[-held_out_days]], terms, minutes)
    if not len(environment):
        raise BarError("too few bars a day to train: a day needs at least two")
    held_out = bars[starts[-held_out_days - LOOKBACK_DAYS - 1] :]
    held_out_from = bars.day(starts[-held_out_days])

    def score(network: Network) -> float | None:
        strategy = Strategy("candidate", NETWORK, network=network, bar_minutes=minutes)
        return backtest(held_out, strategy, terms, held_out_from).metrics.sharpe

    history: list[dict[str, float | None]] = []
    candidates: list[tuple[float | None, Network]] = []
    with _reproducible(seed):
        updates = run_rdpg(environment, recipe, np.random.default_rng(seed), device)
        for done, (network, losses) in enumerate(updates, 1):
            if done * recipe.checks // recipe.updates > len(history) or done == recipe.updates:
                candidates.append((score(network), network))
                history.append({"update": done, "held_out_sharpe": candidates[-1][0], **losses})
            progress(done, recipe.updates)
    sharpe, best = max(reversed(candidates), key=lambda c: -np.inf if c[0] is None else c[0])
    manifest = Manifest(
        recipe=recipe.name,
        settings=recipe.model_dump(exclude={"name"}),
        cell=recipe.cell,
        hidden=recipe.hidden,
        instrument=bars.instrument.symbol,
        bar_minutes=minutes,
        trained_from=bars.day(0),
        trained_until=bars.day(-1),
        held_out_from=held_out_from,
        held_out_sharpe=sharpe,
        costs=costs,
        seed=seed,
        history=tuple(history),
    )
    return Checkpoint.of(best, manifest)


@contextmanager
def _reproducible(seed: int) -> Iterator[None]:
    """Seed torch and hold it to one thread, since the order of a sum depends on their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
