"""What the trainer and the service both stand on: markets, accounts, policies, the step."""

from typing import TYPE_CHECKING

from qtnet.exports import lazy_exports

if TYPE_CHECKING:
    from qtnet.account.terms import Terms as Terms
    from qtnet.backtest import Backtest as Backtest
    from qtnet.backtest import backtest as _backtest
    from qtnet.backtest import backtest_sides as backtest_sides
    from qtnet.errors import QTNetError as QTNetError
    from qtnet.market.bars import Bars as Bars
    from qtnet.market.frames import bars_frame as bars_frame
    from qtnet.market.instrument import load_instrument as load_instrument
    from qtnet.market.reader import ReadOptions as ReadOptions
    from qtnet.market.reader import read_bars as read_bars
    from qtnet.market.synthetic import PlantedMarket as PlantedMarket
    from qtnet.policy.checkpoint import Checkpoint as Checkpoint
    from qtnet.policy.strategy import load_strategy as load_strategy

    run_backtest = _backtest

_PLACES = {
    "Backtest": "qtnet.backtest:Backtest",
    "Bars": "qtnet.market.bars:Bars",
    "Checkpoint": "qtnet.policy.checkpoint:Checkpoint",
    "PlantedMarket": "qtnet.market.synthetic:PlantedMarket",
    "QTNetError": "qtnet.errors:QTNetError",
    "ReadOptions": "qtnet.market.reader:ReadOptions",
    "Terms": "qtnet.account.terms:Terms",
    "backtest_sides": "qtnet.backtest:backtest_sides",
    "bars_frame": "qtnet.market.frames:bars_frame",
    "load_instrument": "qtnet.market.instrument:load_instrument",
    "load_strategy": "qtnet.policy.strategy:load_strategy",
    "read_bars": "qtnet.market.reader:read_bars",
    "run_backtest": "qtnet.backtest:backtest",  # `qtnet.backtest` is the module
}
__all__ = list(_PLACES)
__getattr__ = lazy_exports(__name__, _PLACES)
