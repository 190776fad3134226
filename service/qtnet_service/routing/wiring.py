"""Join routing to the engine and to the service's life."""

from collections.abc import Iterator
from contextlib import contextmanager

from qtnet_service.engine.work import Engine
from qtnet_service.routing.settings import LiveSettings


def attach_routing(engine: Engine, live: LiveSettings) -> None:
    """Have every transaction write its outgoing messages."""


@contextmanager
def routing_runs(engine: Engine, live: LiveSettings) -> Iterator[None]:
    """Deliver outgoing messages while the block runs."""
    yield
