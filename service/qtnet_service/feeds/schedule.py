"""Wake each feed, and hand its new bars to the engine."""

import logging
from collections.abc import Iterable
from datetime import UTC

from apscheduler.schedulers.background import BackgroundScheduler

from qtnet.errors import QTNetError
from qtnet.market.reader import read_bars
from qtnet.market.synthetic import PlantedMarket
from qtnet_service.engine.trading import feed_bars
from qtnet_service.engine.work import Engine
from qtnet_service.errors import ConflictError
from qtnet_service.feeds.replay import ReplayFeed
from qtnet_service.feeds.settings import FeedSettings
from qtnet_service.store.instruments import find_stream, update_stream

log = logging.getLogger(__name__)


def make_feed(engine: Engine, settings: FeedSettings) -> ReplayFeed:
    instrument = engine.instrument(settings.instrument)
    if settings.kind == "replay":
        bars = read_bars(settings.file, instrument)
    else:
        bars = PlantedMarket().bars(instrument, settings.days, settings.seed)
    return ReplayFeed(settings.kind, bars, settings.speed)


def attach_feed(engine: Engine, feed: ReplayFeed) -> None:
    """Record where an instrument's bars come from. Real and replayed bars never share a symbol."""
    symbol = feed.instrument.symbol
    with engine.working_on(symbol) as work:
        if work.stream.newest_time and work.stream.source != feed.source:
            raise ConflictError(
                f"{symbol} already holds bars from {work.stream.source}, so it cannot take a "
                f"{feed.source} feed: use another database, or an instrument file with a new symbol"
            )
        update_stream(work.connection, symbol, source=feed.source)


def poll(engine: Engine, feed: ReplayFeed) -> None:
    """Ask for everything after the newest stored bar, so that a missed run loses nothing."""
    try:
        with engine.database.reading() as connection:
            stream = find_stream(connection, feed.instrument.symbol)
        if len(bars := feed.bars_after(stream.newest_time if stream else 0)):
            feed_bars(engine, bars)
    except QTNetError as error:
        log.warning("%s feed: %s", feed.instrument.symbol, error)


def schedule_feeds(engine: Engine, feeds: Iterable[ReplayFeed]) -> BackgroundScheduler:
    # A run that is skipped because the last is still going is ordinary, and not worth a warning.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for feed in feeds:
        attach_feed(engine, feed)
        scheduler.add_job(poll, "interval", (engine, feed), seconds=feed.interval_seconds)
    return scheduler
