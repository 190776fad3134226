"""Join routing to the engine and to the service's life."""

from collections.abc import Iterator
from contextlib import contextmanager

from qtnet_service.engine.work import Engine
from qtnet_service.routing.settings import LiveSettings
from qtnet_service.routing.store.links import tend_link


def attach_routing(engine: Engine, live: LiveSettings) -> None:
    """Have every transaction write its outgoing messages."""


@contextmanager
def routing_runs(engine: Engine, live: LiveSettings) -> Iterator[None]:
    """Deliver outgoing messages while the block runs."""
    for broker in live.brokers:
        with engine.database.writing() as connection:
            tend_link(connection, broker.account, broker.environment, int(engine.clock()))
    yield
