"""Each routed account's newest target."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from sqlalchemy import BigInteger, Connection, bindparam, case, select

from qtnet_service.routing.store.schema import targets
from qtnet_service.store.schema import accounts

_ONE = select(targets).where(targets.c.account == bindparam("name"))
_NEXT, _AT_LEAST = targets.c.sequence + 1, bindparam("at_least", type_=BigInteger)
_REPLACE = (
    targets.update()
    .where(targets.c.account == bindparam("name"))
    .values(sequence=case((_NEXT > _AT_LEAST, _NEXT), else_=_AT_LEAST))
    .returning(targets.c.sequence)
)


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


def put_target(connection: Connection, target: Target) -> Target:
    """Store a target, with its sequence raised past that of the one that it replaces."""
    values = vars(target) | {"name": target.account}
    values["at_least"] = values.pop("sequence")
    if sequence := connection.scalar(_REPLACE, values):
        return replace(target, sequence=sequence)
    connection.execute(targets.insert(), vars(target))
    return target


def expire_target(connection: Connection, account: str) -> int | None:
    """Withdraw an account's target, and give its sequence unless it already was withdrawn."""
    standing = targets.update().where(targets.c.account == account, targets.c.expires_at > 0)
    withdrawal = standing.values(expires_at=0).returning(targets.c.sequence)
    sequence: int | None = connection.scalar(withdrawal)
    return sequence


def accounts_on(connection: Connection, symbol: str, names: Collection[str]) -> list[str]:
    """Pick out the accounts that exist and trade this symbol, oldest first."""
    query = select(accounts.c.name).where(accounts.c.symbol == symbol, accounts.c.name.in_(names))
    return list(connection.scalars(query.order_by(accounts.c.id)))
