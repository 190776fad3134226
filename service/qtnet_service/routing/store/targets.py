"""Each routed account's newest target."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, bindparam, select

from qtnet_service.routing.store.schema import targets
from qtnet_service.store.schema import accounts

_ONE = select(targets).where(targets.c.account == bindparam("name"))
_REPLACE = targets.update().where(targets.c.account == bindparam("name"))


@dataclass(frozen=True)
class Target:
    """An account's whole position: `quantity` of `contract`, and none of any other."""

    account: str
    sequence: int
    contract: str | None
    quantity: int
    paper_target: int
    price: int
    bar_time: int
    valid_from: int
    expires_at: int


def find_target(connection: Connection, account: str) -> Target | None:
    row = connection.execute(_ONE, {"name": account}).first()
    return Target(*row) if row else None


def put_target(connection: Connection, target: Target) -> None:
    if not connection.execute(_REPLACE, asdict(target) | {"name": target.account}).rowcount:
        connection.execute(targets.insert(), asdict(target))


def expire_target(connection: Connection, account: str) -> None:
    connection.execute(_REPLACE, {"name": account, "expires_at": 0})


def accounts_on(connection: Connection, symbol: str, names: Collection[str]) -> list[str]:
    """Pick out the accounts that exist and trade this symbol, oldest first."""
    query = select(accounts.c.name).where(accounts.c.symbol == symbol, accounts.c.name.in_(names))
    return list(connection.scalars(query.order_by(accounts.c.id)))
