from datetime import timedelta

import numpy as np
import pytest
import torch

from qtnet.account.terms import Terms
from qtnet.accounts import Accounts
from qtnet.backtest import backtest, backtest_sides
from qtnet.market.frames import bars_frame, write_frame
from qtnet.market.synthetic import PlantedMarket
from qtnet.money import PRICE_SCALE
from qtnet.policy.signal import NETWORK
from qtnet.policy.strategy import Strategy
from qtnet_trainer.environment import Environment
from qtnet_trainer.networks import Recurrent, export
from qtnet_trainer.recipe import make_recipe
from qtnet_trainer.reward import hindsight_expert
from qtnet_trainer.training import train
from support.market import IF, planted, random_checkpoint, with_prices
from support.processes import qtnet_json

QUICK = make_recipe("qtnet", updates=12, batch_bars=1000)


@pytest.mark.parametrize("cell", ["lstm", "gru", "none"])
def test_500_bars_stepped_one_by_one_equal_torchs_one_pass(cell):
    torch.manual_seed(0)
    actor = Recurrent(cell, 32, 1)
    actor.head.weight.data *= 10
    instrument = IF.model_copy(update={"hours": ("09:00-17:20",)})
    bars = planted(5, instrument=instrument)
    account = Accounts.open(instrument, Strategy("m", NETWORK, network=export([actor])), Terms())
    account.advance(bars[:2000])
    steps = [account.advance(bars[i : i + 1], observe=True) for i in range(2000, 2500)]
    stepped = np.concatenate([step.marks["probability"] for step in steps])
    seen = torch.from_numpy(np.concatenate([step.observations for step in steps]))
    with torch.no_grad():
        one_pass, forgetful = (actor(x).sigmoid().flatten() for x in (seen[:, None], seen[None]))
    assert np.abs(stepped - one_pass.numpy()).max() < 1e-5
    assert (np.abs(stepped - forgetful.numpy()).max() > 1e-3) == (cell != "none")


def test_the_trainers_profit_on_a_short_from_4000_to_3990_is_3000():
    bars = planted(5)
    bars = with_prices(bars, lambda p: np.where(np.arange(len(p)) < 1100, 4000, 3990) * PRICE_SCALE)
    sides = np.where((np.arange(len(bars)) >= 1000) & (np.arange(len(bars)) < 1150), -1, 0)
    terms = Terms(cost_factor=0)
    (profits,) = Environment(bars, terms, 1).demonstrate(np.array([0]), sides).profits
    volatility = backtest(bars, random_checkpoint()).marks["volatility"][960:-1] / PRICE_SCALE
    assert (profits * volatility).sum() * 300 == pytest.approx(3000)


def test_an_episode_gives_the_signals_of_a_backtest():
    bars, model = planted(6), random_checkpoint()
    played = Environment(bars, Terms(), 1).explore(
        np.array([0]), np.array([0]), model.network, np.zeros((1, 240))
    )
    assert played.actions[0].tolist() == backtest(bars, model).marks["side"][960:1200].tolist()


def test_the_expert_is_long_from_the_lowest_open_to_the_highest():
    assert hindsight_expert(np.array([5, 3, 4, 9, 8])).tolist() == [-1, 1, 1, -1, -1]
    assert hindsight_expert(np.array([5, 9, 4, 3, 8])).tolist() == [1, -1, -1, 1, 1]


def test_prices_after_the_last_training_day_change_no_weight():
    bars = planted(30)
    until = bars.day(20 * 240)
    cut = bars.count_before(until + timedelta(1))
    changed = with_prices(bars, lambda p: np.where(np.arange(len(p)) >= cut, 10 * p, p))
    weights = [train(b, QUICK, until=until).weights for b in (bars, changed)]
    assert weights[0] == weights[1] != train(changed, QUICK).weights


def test_one_seed_gives_the_same_bytes_in_two_fresh_processes(tmp_path):
    write_frame(bars_frame(planted(20)), tmp_path / "bars.csv")
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = ["--instrument", "IF", "--out", out, "--seed", seed, "--set", "updates=12"]
        qtnet_json("train", "bars.csv", *options)
    a, b, c = ((tmp_path / out / "weights.safetensors").read_bytes() for out in "abc")
    assert a == b != c


def test_the_checkpoint_is_the_best_on_the_held_out_days():
    bars = planted(40)
    checkpoint = train(bars, QUICK)
    manifest = checkpoint.manifest
    assert manifest.held_out_sharpe == max(check["held_out_sharpe"] for check in manifest.history)
    run = backtest(bars, checkpoint, start=manifest.held_out_from)
    assert run.metrics.sharpe == manifest.held_out_sharpe


def share_of_the_bayes_filter(checkpoint):
    """Compare Sharpe ratios on 2,400 unseen days, giving the filter its best no-trade band."""
    terms = Terms(costs="paper", capital=10**7)
    markets = [planted(400, seed) for seed in range(100, 106)]
    drifts = [PlantedMarket().expected_drift(bars)[960:] for bars in markets]

    def bayes(bars, drift, band):
        last_sure = np.maximum.accumulate(np.where(np.abs(drift) > band, np.arange(len(drift)), 0))
        return backtest_sides(bars, np.sign(drift[last_sure]), terms).metrics.sharpe

    ceiling = max(
        np.mean([bayes(*pair, band) for pair in zip(markets, drifts, strict=True)])
        for band in (0.1, 0.15, 0.2, 0.25, 0.3)
    )
    learned = [backtest(bars, checkpoint, terms, bars.day(960)).metrics.sharpe for bars in markets]
    return np.mean(learned) / ceiling


def test_qtnet_reaches_three_quarters_of_the_bayes_filter_and_a_control_trained_on_noise_fails():
    learned, control = (
        share_of_the_bayes_filter(train(planted(800, 1, edge=edge), "qtnet", costs="paper", seed=1))
        for edge in (0.08, 0)
    )
    print(f"share of the Bayes filter: {learned:.0%}, control {control:.0%}")
    assert control < 0.75 <= learned
