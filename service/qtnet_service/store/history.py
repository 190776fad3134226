"""Read what accounts have done."""

from typing import Any

import numpy as np
from sqlalchemy import Column, Connection, Row, select

from qtnet.account.metrics import Metrics, measure
from qtnet.market.instrument import Instrument
from qtnet.money import cents
from qtnet_service.store.accounts import StoredAccount
from qtnet_service.store.schema import days


def page(
    connection: Connection,
    key: Column[Any],
    account_id: int,
    cursor: int | None,
    limit: int,
    newest_first: bool = False,
) -> list[Row[Any]]:
    """Read an account's rows of `key`'s table in that column's order, from past `cursor`."""
    query = select(key.table).where(key.table.c.account_id == account_id)
    if cursor is not None:
        query = query.where(key < cursor if newest_first else key > cursor)
    return list(
        connection.execute(query.order_by(key.desc() if newest_first else key).limit(limit))
    )


def account_metrics(connection: Connection, account: StoredAccount, of: Instrument) -> Metrics:
    query = select(days.c.equity).where(days.c.account_id == account.id).order_by(days.c.day)
    book = account.state["book"]
    today = [book["equity"]] if book["bars"] else []
    equity = np.array([*connection.scalars(query), *today], np.int64)
    return measure(book, cents(account.terms.capital), equity, of.days_per_year)
