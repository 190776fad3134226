"""Send a recorded order once, find out what became of it, and book its fills."""

from qtnet_service.routing.binance import WINDOW_MS, BrokerError, Market, Outcome
from qtnet_service.routing.booth import Booth
from qtnet_service.routing.store.fills import add_trade
from qtnet_service.routing.store.links import Link, move_position
from qtnet_service.routing.store.orders import Order, Status, change_order, orders_with_status
from qtnet_service.routing.store.targets import Target

SETTLED_AFTER_MS = 2 * WINDOW_MS
"""An order that Binance still does not know, this long after its timestamp, never arrived."""

_RECALL_SECONDS = 3600
_FILLS_LISTED_WITHIN_SECONDS = 600


def send(booth: Booth, market: Market, order: Order) -> bool:
    """Tell whether the order was taken. An unclear outcome raises, and leaves it `sent`."""
    try:
        outcome = booth.client.place(market, order)
    except BrokerError as error:
        if not error.refused:
            raise
        with booth.working() as work:
            change_order(work.connection, order, status="rejected", detail=str(error))
        return False
    if outcome.final:
        _settle(booth, order, outcome)
    return True


def chase(booth: Booth, market: Market, order: Order, target: Target | None) -> bool:
    """Look up an order with no known outcome, and tell whether it now has one."""
    # Binance lets a filled order's id be used again, so sending it anew could trade twice. The
    # clock is read first: the order must be absent at a time when it can no longer be accepted.
    overdue = booth.client.read_clock() > order.stamp_ms + SETTLED_AFTER_MS
    outcome = booth.client.look_up(market, order)
    if outcome is None:
        if overdue:
            with booth.working() as work:
                if change_order(work.connection, order, status="lost"):
                    booth.alert(
                        work, f"lost:{work.now // 3600}", "sent an order that never arrived"
                    )
        return overdue
    if not outcome.final and (overdue or target is None):
        outcome = booth.client.cancel(market, outcome)
    if outcome.final:
        _settle(booth, order, outcome)
    return outcome.final


def recall_lost(booth: Booth, market: Market, link: Link) -> None:
    """Ask again for orders that were given up on: one may explain a difference after all."""
    since = int(booth.engine.clock()) - _RECALL_SECONDS
    with booth.engine.database.reading() as connection:
        lost = orders_with_status(connection, link.id, "lost", since=since)
    for order in lost[-3:]:
        if (outcome := booth.client.look_up(market, order)) and outcome.final:
            _settle(booth, order, outcome)


def book_fills(booth: Booth, market: Market, order: Order) -> bool:
    """Book an order's fills, once Binance lists them all, and tell whether it did."""
    trades = booth.client.trades(market, order)
    missing = sum(trade.size for trade in trades) != order.filled
    if missing and booth.engine.clock() - order.created_at < _FILLS_LISTED_WITHIN_SECONDS:
        return False
    status: Status = "filled" if order.filled == order.size else "partial"
    with booth.working() as work:
        if change_order(work.connection, order, status=status):
            for trade in trades:
                add_trade(
                    work.connection, order.link_id, order.id, trade, booth.instrument.currency
                )
            if missing:
                booth.alert(work, order.client_id, f"has no record of {order.client_id}'s fills")
            work.events.append({"type": "live", "account": booth.settings.account})
    return True


def _settle(booth: Booth, order: Order, outcome: Outcome) -> None:
    filled = outcome.filled if order.size > 0 else -outcome.filled
    ending = {"broker_id": outcome.broker_id, "filled": filled}
    with booth.working() as work:
        if change_order(
            work.connection, order, status="unbooked" if filled else "unfilled", **ending
        ):
            move_position(work.connection, order.link_id, filled)
