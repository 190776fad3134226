"""What routing writes inside each transaction: targets, and the messages that carry them."""

from datetime import UTC, datetime
from itertools import chain
from typing import Any

from sqlalchemy import Connection

from qtnet.market.hours import local_time
from qtnet.market.instrument import Instrument
from qtnet_service.engine.work import Work
from qtnet_service.events import Event
from qtnet_service.routing.comparison import pair_with_paper
from qtnet_service.routing.settings import LiveSettings
from qtnet_service.routing.store import outbox
from qtnet_service.routing.store.targets import Target, expire_target, find_target, put_target
from qtnet_service.routing.targets import is_real_market, is_stopped, make_target
from qtnet_service.store.accounts import StoredAccount, get_account
from qtnet_service.store.alerts import Alert

ALERT_LIFE_SECONDS = 86_400
_DAY = 86_400


class Dispatch:
    """A hook of the engine. It waits for no network, and runs no SQL for other accounts."""

    def __init__(self, live: LiveSettings) -> None:
        self._live, self._names = live, live.accounts
        self._at_broker = {broker.account: broker.environment for broker in live.brokers}
        self._webhooks = {
            name: [webhook.name for webhook in live.webhooks if name in webhook.accounts]
            for name in self._names
        }

    def __call__(self, work: Work) -> None:
        actions = {e["account"]: e["action"] for e in work.events if e["type"] == "account"}
        touched = chain(actions, *(stepped.group.names for stepped in work.stepped))
        for name in sorted(self._names.intersection(touched)):
            self._route(work, get_account(work.connection, name), actions.get(name))
        for event in work.events:
            if event["type"] == "alert":
                queue_alert(work.connection, self._live, event, work.now)

    def _route(self, work: Work, account: StoredAccount, action: str | None) -> None:
        if not is_real_market(work.stream):
            _warn(work, account, "replay", "trades a replay or made-up prices, so nothing is sent")
        elif account.state["book"]["bars"]:  # before its first bar it has no signal to send
            if work.bars is not None and account.name in self._at_broker:
                pair_with_paper(work, account, self._at_broker[account.name])
            if is_stopped(work.connection, account):
                self._stop(work, account)
            elif target := make_target(work, account, action == "flatten"):
                self._announce(work, target)
            elif work.bars is not None and work.stream.source == "push":  # a feed has its own alert
                _warn(work, account, f"late:{work.now // _DAY}", "got bars too late to trade live")

    def _announce(self, work: Work, target: Target) -> None:
        put_target(work.connection, target)
        work.events.append({"type": "live", "account": target.account})
        times = target.valid_from, target.expires_at
        for webhook in self._webhooks[target.account]:
            body = _body(work.stream.instrument, target)
            outbox.drop_target(work.connection, webhook, target.account)
            outbox.add_message(work.connection, webhook, target.account, body, *times)

    def _stop(self, work: Work, account: StoredAccount) -> None:
        target = find_target(work.connection, account.name)
        if target and target.expires_at:
            expire_target(work.connection, account.name)
            for webhook in self._webhooks[account.name]:
                outbox.drop_target(work.connection, webhook, account.name)
            left = "is halted: no more live orders are sent, and any live position stays open"
            _warn(work, account, f"stopped:{target.sequence}", left)


def queue_alert(
    connection: Connection, live: LiveSettings, alert: Event, now: int, but: str | None = None
) -> None:
    data = {name: alert.get(name) for name in ("kind", "message", "symbol", "account")}
    body = {
        "type": "alert",
        "timestamp": datetime.fromtimestamp(now, UTC).isoformat(),
        "data": data,
    }
    for webhook in live.webhooks:
        if webhook.alerts and webhook.name != but:
            outbox.drop_expired(connection, webhook.name, now)
            outbox.add_message(connection, webhook.name, None, body, now, now + ALERT_LIFE_SECONDS)


def _warn(work: Work, account: StoredAccount, cause: str, words: str) -> None:
    name = account.name
    work.alert(Alert(f"live:{name}:{cause}", "live", f"{name} {words}", account.symbol, name))


def _body(instrument: Instrument, target: Target) -> dict[str, Any]:
    bar_time, valid_from, expires_at = (
        local_time(instrument, moment).isoformat()
        for moment in (target.bar_time, target.valid_from, target.expires_at)
    )
    data = {
        "account": target.account,
        "instrument": instrument.symbol,
        "contract": target.contract,
        "lots": instrument.lots(target.quantity),
        "sequence": target.sequence,
        "bar_time": bar_time,
        "expires_at": expires_at,
    }
    return {"type": "target", "timestamp": valid_from, "data": data}
