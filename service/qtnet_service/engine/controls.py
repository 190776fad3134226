"""The operator's orders: pause, resume, flatten, halt, and the switch that halts everything."""

from typing import Literal

from qtnet.account.risk import FLATTENED, HALT_REASONS, HALTED, PAUSED, TRADING
from qtnet_service.engine.accounts import symbol_of
from qtnet_service.engine.desk import load_group
from qtnet_service.engine.work import Engine, Work
from qtnet_service.errors import ConflictError
from qtnet_service.store import accounts as store
from qtnet_service.store.accounts import StoredAccount
from qtnet_service.store.alerts import Alert
from qtnet_service.store.instruments import list_streams

Order = Literal["pause", "resume", "flatten", "halt"]
_STATUSES: dict[Order, int] = {
    "pause": PAUSED,
    "resume": TRADING,
    "flatten": FLATTENED,
    "halt": HALTED,
}


def order_account(engine: Engine, name: str, order: Order) -> None:
    """Change an account's status. What that trades is filled at the next open."""
    with engine.working_on(symbol_of(engine, name)) as work:
        if order == "resume" and store.is_halted(work.connection):
            raise ConflictError("everything is halted: lift that switch first")
        account = store.get_account(work.connection, name)
        status = apply_status(work, account, order, _STATUSES[order])
        if status != _STATUSES[order] and order in ("pause", "resume"):
            raise ConflictError(f"{name} stays halted: {HALT_REASONS[status]}")


def halt_everything(engine: Engine, halted: bool) -> None:
    """Halt every account, new ones too; or give each the status that the switch took from it."""
    with engine.database.writing() as connection:
        store.set_halted(connection, halted, int(engine.clock()))
        symbols = [stream.instrument.symbol for stream in list_streams(connection)]
    for symbol in symbols:
        with engine.working_on(symbol) as work:
            accounts = store.list_accounts(work.connection, symbol)
            for account in accounts:
                (_halt if halted else _lift_halt)(work, account)
            if halted and accounts:
                message = f"the halt switch stopped every account on {symbol}"
                work.alert(Alert(f"halt-all:{symbol}:{work.now}", "halt", message, symbol))


def apply_status(work: Work, account: StoredAccount, kind: str, status: int) -> int:
    """Ask for a status, record that as an action, and return the status that results."""
    group = load_group(work.connection, work.stream.instrument, [account])
    group.accounts.set_status(0, status)
    group.save(work.connection)
    detail = {"status": status, "was": int(account.state["orders"]["status"])}
    store.add_action(work.connection, account.id, kind, work.stream.newest_time, work.now, **detail)
    work.events.append({"type": "account", "account": account.name, "action": kind})
    return int(group.accounts.states["orders"]["status"][0])


def _halt(work: Work, account: StoredAccount) -> None:
    if account.state["orders"]["status"] < HALTED:
        apply_status(work, account, "halt-all", HALTED)


def _lift_halt(work: Work, account: StoredAccount) -> None:
    orders = [a for a in store.list_actions(work.connection, account.id) if "status" in a.detail]
    if orders and orders[-1].kind == "halt-all":
        apply_status(work, account, "lift-halt", TRADING)
        if (was := orders[-1].detail["was"]) != TRADING:
            apply_status(work, store.get_account(work.connection, account.name), "lift-halt", was)
