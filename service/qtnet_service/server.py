"""The one place that picks the database, the bus and the feeds, and runs them under uvicorn."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from qtnet.market.instrument import Instrument, load_instrument
from qtnet_service.api.app import create_app
from qtnet_service.engine.summaries import write_summaries
from qtnet_service.engine.work import Engine
from qtnet_service.errors import UnavailableError
from qtnet_service.events import LocalBus, RedisBus
from qtnet_service.feeds.replay import ReplayFeed
from qtnet_service.feeds.schedule import make_feed, schedule_feeds
from qtnet_service.routing.wiring import attach_routing, routing_runs
from qtnet_service.settings import Settings
from qtnet_service.store.database import Database


def listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a busy one stops the service before anything is written."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0].lower()
        raise UnavailableError(f"cannot listen on {host} port {port}: {reason}") from error


def open_engine(settings: Settings, instruments: Iterable[Instrument] = ()) -> Engine:
    known = [*map(load_instrument, settings.instruments), *instruments]
    bus = RedisBus(settings.redis_url.get_secret_value()) if settings.redis_url else LocalBus()
    engine = Engine(Database.open(settings), bus, known)
    engine.before_commit.append(write_summaries)
    attach_routing(engine, settings.live)
    return engine


def serve(
    settings: Settings,
    engine: Engine,
    listener: socket.socket,
    on_ready: Callable[[], None],
    feeds: Iterable[ReplayFeed] = (),
) -> None:
    """Run the feeds and the API until the process is told to stop."""
    scheduler = schedule_feeds(engine, [*feeds, *(make_feed(engine, f) for f in settings.feeds)])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with routing_runs(engine, settings.live):
            scheduler.start()
            on_ready()
            yield
            await asyncio.to_thread(scheduler.shutdown)
        await engine.bus.close()
        engine.database.close()

    app = create_app(engine, settings, lifespan)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
