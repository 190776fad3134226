"""What the routes take and give. Prices and money are decimal strings."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from qtnet.account.terms import Terms
from qtnet.market.instrument import NAME_PATTERN

Item = TypeVar("Item")


class NewAccount(Terms):
    name: str = Field(pattern=NAME_PATTERN)
    instrument: str = Field(pattern=NAME_PATTERN)
    strategy: str = Field(pattern=NAME_PATTERN)
    parameters: dict[str, Any] = Field(default_factory=dict)


class PushedBar(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    time: AwareDatetime = Field(description="The bar's end, with an offset.")
    open: float
    high: float
    low: float
    close: float
    volume: float | None = None
    contract: str | None = Field(default=None, max_length=64, pattern=r"^[^\x00-\x1f]*$")
    funding: float | None = None


class Account(BaseModel):
    name: str
    instrument: str
    strategy: str
    status: str
    source: str
    made_up: bool


class Signal(BaseModel):
    time: str | None
    side: Literal["long", "short", "flat"]
    probability: float | None = Field(description="Of long; null unless a model gave the signal.")
    strategy: str
    stale: bool


class Position(BaseModel):
    time: str | None
    side: Literal["long", "short", "flat"]
    lots: int | float
    entry_price: str | None
    cash: str
    equity: str


class Fill(BaseModel):
    number: int
    time: str = Field(description="The end of the bar that booked the fill.")
    side: Literal["buy", "sell"]
    lots: int | float
    price: str
    fee: str
    effect: Literal["open", "close"]
    contract: str | None
    roll: bool
    late: bool


class EquityPoint(BaseModel):
    time: str
    equity: str
    side: Literal["long", "short", "flat"] = Field(description="The signal at this close.")


class LedgerEntry(BaseModel):
    number: int
    time: str | None
    kind: str
    debit: str
    credit: str
    amount: str


class Close(BaseModel):
    time: str
    close: str


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: int | None
