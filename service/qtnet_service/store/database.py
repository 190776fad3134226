"""Open PostgreSQL or SQLite, migrate it, and hand out transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

import qtnet_migrations
from qtnet.errors import SettingError
from qtnet_service.errors import UnavailableError
from qtnet_service.settings import Settings

_MIGRATION_LOCK = 0x51544E4554  # "QTNET"
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "sqlite": "sqlite",
}


class Database:
    """A pool of connections. Losing the server raises `UnavailableError` until it is back."""

    def __init__(self, url: URL, pool_size: int = 5) -> None:
        self.embedded = url.get_backend_name() == "sqlite"
        self.name = url.set(query={}).render_as_string().replace("+psycopg", "")
        self.engine = (_sqlite if self.embedded else _postgresql)(url, pool_size)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Connect, and bring the schema up to date under a lock."""
        database = cls(database_url(settings), settings.pool_size)
        try:
            with database.writing() as connection:
                if not database.embedded:
                    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                qtnet_migrations.upgrade(connection)
        except CommandError as error:
            raise SettingError(f"{database.name} was made by a newer QTNet: {error}") from error
        except exc.DatabaseError as error:
            raise database.unavailable(error) from error
        return database

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Run a transaction that commits if the block succeeds."""
        with self._connection() as connection, connection.begin():
            if self.embedded:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Read from one snapshot, so that no bar is seen half written."""
        with self._connection() as connection:
            if self.embedded:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    def unavailable(self, error: exc.SQLAlchemyError) -> UnavailableError:
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return UnavailableError(f"cannot use the database {self.name}: {reason}")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            raise self.unavailable(error) from error


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.make_home() / "qtnet.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
        return url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (exc.ArgumentError, KeyError, ValueError):
        raise SettingError("QTNET_DATABASE_URL is not a postgresql:// or sqlite:/// URL") from None


def _postgresql(url: URL, pool_size: int) -> Engine:
    patience = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    return create_engine(url, pool_size=pool_size, max_overflow=0, connect_args=patience)


def _sqlite(url: URL, pool_size: int) -> Engine:
    # With no isolation level the driver begins nothing by itself, and `Database` says how to.
    arguments = {"timeout": 30, "isolation_level": None}
    engine = create_engine(url, pool_size=pool_size, max_overflow=0, connect_args=arguments)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON;")

    return engine
