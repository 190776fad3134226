"""The `/v1` routes."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Body, Depends, Header, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from sqlalchemy import Column, Connection, Row

from qtnet.account.metrics import Metrics
from qtnet.account.risk import STATUS_NAMES
from qtnet.account.terms import Terms
from qtnet.market.bars import PRICES, code_contracts
from qtnet.market.hours import local_time
from qtnet.market.instrument import Instrument
from qtnet.money import money_text, price_text
from qtnet.policy.signal import SIDE_NAMES
from qtnet_service.api import schemas
from qtnet_service.engine.accounts import open_account
from qtnet_service.engine.trading import Accepted, push_bars
from qtnet_service.engine.work import Engine
from qtnet_service.errors import NotFoundError, UnavailableError
from qtnet_service.events import event_order
from qtnet_service.health import is_stale
from qtnet_service.store import history, schema
from qtnet_service.store.accounts import StoredAccount, get_account, list_accounts
from qtnet_service.store.bars import load_bars, start_of_last_days
from qtnet_service.store.instruments import Stream, find_stream

router = APIRouter(prefix="/v1")


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


TheEngine = Annotated[Engine, Depends(_engine)]


class Paging(BaseModel):
    cursor: int | None = Field(default=None, ge=0, le=2**62)
    limit: int = Field(default=500, ge=1, le=10_000)
    order: Literal["asc", "desc"] = "asc"


def _stream(connection: Connection, symbol: str) -> Stream:
    if stream := find_stream(connection, symbol):
        return stream
    raise NotFoundError(f"no bars or accounts are stored for {symbol!r}")


def _read(engine: Engine, name: str) -> tuple[StoredAccount, Stream]:
    with engine.database.reading() as connection:
        account = get_account(connection, name)
        return account, _stream(connection, account.symbol)


def _time(instrument: Instrument, moment: int) -> str:
    return local_time(instrument, moment).isoformat()


def _last_time(account: StoredAccount, stream: Stream) -> str | None:
    return _time(stream.instrument, stream.newest_time) if account.state["book"]["bars"] else None


def _summary(account: StoredAccount, stream: Stream) -> schemas.Account:
    return schemas.Account(
        name=account.name,
        instrument=account.symbol,
        strategy=account.strategy,
        status=STATUS_NAMES[account.state["orders"]["status"]],
        source=stream.source,
        made_up=stream.made_up,
    )


def _page(
    engine: Engine,
    name: str,
    key: Column[Any],
    paging: Paging,
    show: Callable[[Instrument, Row[Any]], Any],
) -> dict[str, Any]:
    with engine.database.reading() as connection:
        account = get_account(connection, name)
        instrument = _stream(connection, account.symbol).instrument
        newest_first = paging.order == "desc"
        rows = history.page(
            connection, key, account.id, paging.cursor, paging.limit + 1, newest_first
        )
    more = len(rows) > paging.limit
    return {
        "items": [show(instrument, row) for row in rows[: paging.limit]],
        "next_cursor": getattr(rows[-2], key.name) if more else None,
    }


@router.post("/accounts", status_code=201)
def create_account(engine: TheEngine, new: schemas.NewAccount) -> schemas.Account:
    terms = Terms(**new.model_dump(include=set(Terms.model_fields)))
    open_account(engine, new.name, new.instrument, new.strategy, new.parameters, terms)
    return _summary(*_read(engine, new.name))


@router.get("/accounts")
def accounts(engine: TheEngine) -> list[schemas.Account]:
    with engine.database.reading() as connection:
        return [_summary(a, _stream(connection, a.symbol)) for a in list_accounts(connection)]


@router.post("/instruments/{symbol}/bars")
def push(
    engine: TheEngine,
    symbol: str,
    bars: Annotated[list[schemas.PushedBar], Body(min_length=1)],
    bar_minutes: Annotated[int | None, Query(ge=1, le=240)] = None,
) -> Accepted:
    numbers = (*PRICES, "volume", "funding")
    columns = {name: np.array([getattr(bar, name) or 0.0 for bar in bars]) for name in numbers}
    columns["time"] = np.array([int(bar.time.timestamp()) for bar in bars])
    columns["contract"], contracts = code_contracts([bar.contract for bar in bars])
    return push_bars(engine, symbol, columns, contracts, bar_minutes)


@router.get("/instruments/{symbol}/bars")
def recent_closes(engine: TheEngine, symbol: str) -> list[schemas.Close]:
    with engine.database.reading() as connection:
        stream = _stream(connection, symbol)
        first = start_of_last_days(connection, symbol, 3, stream.newest_time)
        rows = load_bars(connection, stream, first).rows[["time", "close"]].tolist()
    return [schemas.Close(time=_time(stream.instrument, t), close=price_text(c)) for t, c in rows]


@router.get("/accounts/{name}/signal")
def signal(engine: TheEngine, name: str) -> schemas.Signal:
    account, stream = _read(engine, name)
    state, time = account.state["signal"], _last_time(account, stream)
    return schemas.Signal(
        time=time,
        side=SIDE_NAMES[state["side"]],
        probability=None if np.isnan(state["probability"]) else state["probability"],
        strategy=account.strategy,
        stale=time is None or is_stale(stream, int(engine.clock())),
    )


@router.get("/accounts/{name}/position")
def position(engine: TheEngine, name: str) -> schemas.Position:
    account, stream = _read(engine, name)
    book = account.state["book"]
    return schemas.Position(
        time=_last_time(account, stream),
        side=SIDE_NAMES[np.sign(book["position"])],
        lots=stream.instrument.lots(abs(book["position"])),
        entry_price=price_text(book["entry_price"]) if book["position"] else None,
        cash=money_text(book["cash"]),
        equity=money_text(book["equity"]),
    )


@router.get("/accounts/{name}/metrics")
def metrics(engine: TheEngine, name: str) -> Metrics:
    with engine.database.reading() as connection:
        account = get_account(connection, name)
        instrument = _stream(connection, account.symbol).instrument
        return history.account_metrics(connection, account, instrument)


@router.get("/accounts/{name}/fills", response_model=schemas.Page[schemas.Fill])
def fills(engine: TheEngine, name: str, paging: Annotated[Paging, Query()]) -> Any:
    def show(instrument: Instrument, row: Row[Any]) -> dict[str, Any]:
        return row._asdict() | {
            "time": _time(instrument, row.time),
            "side": "buy" if row.quantity > 0 else "sell",
            "lots": instrument.lots(abs(row.quantity)),
            "price": price_text(row.price),
            "fee": money_text(row.fee),
            "effect": "open" if row.profit is None else "close",
        }

    return _page(engine, name, schema.fills.c.number, paging, show)


@router.get("/accounts/{name}/equity", response_model=schemas.Page[schemas.EquityPoint])
def equity(engine: TheEngine, name: str, paging: Annotated[Paging, Query()]) -> Any:
    def show(instrument: Instrument, row: Row[Any]) -> dict[str, Any]:
        time, side = _time(instrument, row.time), SIDE_NAMES[row.side]
        return {"time": time, "equity": money_text(row.equity), "side": side}

    return _page(engine, name, schema.steps.c.time, paging, show)


@router.get("/accounts/{name}/ledger", response_model=schemas.Page[schemas.LedgerEntry])
def ledger(engine: TheEngine, name: str, paging: Annotated[Paging, Query()]) -> Any:
    def show(instrument: Instrument, row: Row[Any]) -> dict[str, Any]:
        time = _time(instrument, row.time) if row.time else None
        return row._asdict() | {"time": time, "amount": money_text(row.amount)}

    return _page(engine, name, schema.ledger.c.number, paging, show)


@router.get("/events")
async def events(
    engine: TheEngine, last_event_id: Annotated[str | None, Header()] = None
) -> StreamingResponse:
    first = last_event_id or await engine.bus.newest_id()
    event_order(first)

    async def stream(after: str) -> AsyncIterator[str]:
        with suppress(UnavailableError):
            while True:
                yield ": alive\n\n"
                for after, event in await engine.bus.read(after, 3):  # noqa: B020
                    yield f"id: {after}\ndata: {event}\n\n"

    return StreamingResponse(stream(first), media_type="text/event-stream")
