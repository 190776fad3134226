"""The engine: a database, a bus, a clock, and transactions that hold one instrument."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import TypeAlias

from sqlalchemy import Connection

from qtnet.market.bars import Bars
from qtnet.market.instrument import Instrument, built_in_symbols, load_instrument
from qtnet_service.engine.desk import Group
from qtnet_service.engine.records import Stepped
from qtnet_service.errors import NotFoundError
from qtnet_service.events import Bus, Event
from qtnet_service.store.alerts import Alert, add_alert
from qtnet_service.store.database import Database
from qtnet_service.store.instruments import Stream, add_stream, lock_stream

Clock: TypeAlias = Callable[[], float]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Desk:
    """An instrument's accounts in memory, and the contract of its newest bar."""

    groups: list[Group]
    contract: str | None


@dataclass
class Work:
    """One transaction on one instrument. Its events go out only after it commits."""

    connection: Connection
    stream: Stream
    now: int
    desk: Desk | None  # as the last transaction left it, if this process ran that one
    kept_desk: Desk | None = None  # set it to vouch for a desk to the next transaction
    bars: Bars | None = None  # the new bars that it stored
    stepped: list[Stepped] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def alert(self, alert: Alert) -> None:
        if add_alert(self.connection, alert, self.now):
            self.events.append({"type": "alert", **asdict(alert)})


class Engine:
    """What every use case runs on. It holds no fact that the database does not."""

    def __init__(
        self,
        database: Database,
        bus: Bus,
        instruments: Iterable[Instrument] = (),
        clock: Clock = time.time,
    ) -> None:
        self.database, self.bus, self.clock = database, bus, clock
        known = (*map(load_instrument, built_in_symbols()), *instruments)
        self.instruments = {instrument.symbol: instrument for instrument in known}
        self.before_commit: list[Callable[[Work], None]] = []
        self._desks: dict[str, tuple[int, Desk]] = {}

    @contextmanager
    def working_on(self, symbol: str) -> Iterator[Work]:
        """Lock an instrument, commit what the block writes, and then publish its events."""
        with self.database.writing() as connection:
            stream = lock_stream(connection, symbol) or self._first_use(connection, symbol)
            # Taking the desk out means that a failed transaction leaves no stepped copy behind.
            version, desk = self._desks.pop(symbol, (None, None))
            current = desk if version == stream.version - 1 else None
            work = Work(connection, stream, int(self.clock()), current)
            yield work
            for write in self.before_commit:
                write(work)
        if work.kept_desk:
            self._desks[symbol] = stream.version, work.kept_desk
        for event in work.events:
            if event["type"] == "alert":
                log.warning("alert: %s", event["message"])
        if work.events:
            self.bus.publish(work.events)

    def instrument(self, symbol: str) -> Instrument:
        """Return the definition that the symbol trades under, storing it on first use."""
        with self.working_on(symbol) as work:
            return work.stream.instrument

    def _first_use(self, connection: Connection, symbol: str) -> Stream:
        if symbol in self.instruments:
            add_stream(connection, self.instruments[symbol])
        if stream := lock_stream(connection, symbol):
            return stream
        raise NotFoundError(f"unknown instrument {symbol!r}: give {', '.join(self.instruments)}")
