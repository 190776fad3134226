"""Instruments, bars, models, accounts and their ledger."""

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Text,
)

from qtnet_migrations.guards import make_append_only

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "instruments",
        Column("symbol", Text, primary_key=True),
        Column("definition", Text, nullable=False),
        Column("source", Text, nullable=False),
        Column("bar_minutes", Integer),
        Column("newest_time", BigInteger, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("feed_state", Text),
        Column("feed_detail", Text),
        Column("rests_until", BigInteger),
    )
    op.create_table(
        "bars",
        Column("symbol", Text, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("day", Integer, nullable=False),
        Column("open", BigInteger, nullable=False),
        Column("high", BigInteger, nullable=False),
        Column("low", BigInteger, nullable=False),
        Column("close", BigInteger, nullable=False),
        Column("volume", Double, nullable=False),
        Column("funding", Integer, nullable=False),
        Column("contract", Text),
    )
    op.create_table(
        "models",
        Column("name", Text, primary_key=True),
        Column("manifest", Text, nullable=False),
        Column("weights", LargeBinary, nullable=False),
        Column("verdict", Text),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_table(
        "accounts",
        Column("id", Integer, primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        Column("symbol", Text, ForeignKey("instruments.symbol"), nullable=False, index=True),
        Column("strategy", Text, nullable=False),
        Column("parameters", JSON, nullable=False),
        Column("terms", Text, nullable=False),
        Column("start_time", BigInteger, nullable=False),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_table(
        "states",
        Column("account_id", Integer, ForeignKey("accounts.id"), primary_key=True),
        Column("state", LargeBinary, nullable=False),
        Column("memory", LargeBinary, nullable=False),
        Column("ledger_length", BigInteger, nullable=False),
    )
    op.create_table(
        "steps",
        Column("account_id", Integer, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("equity", BigInteger, nullable=False),
        Column("position", Integer, nullable=False),
        Column("target", Integer, nullable=False),
        Column("side", SmallInteger, nullable=False),
        Column("probability", Double),
        Column("buy_line", BigInteger, nullable=False),
        Column("sell_line", BigInteger, nullable=False),
        Column("strategy", Text, nullable=False),
        Column("inputs", LargeBinary),
        Column("late", Boolean, nullable=False),
    )
    op.create_table(
        "fills",
        Column("account_id", Integer, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("contract", Text),
        Column("quantity", Integer, nullable=False),
        Column("price", BigInteger, nullable=False),
        Column("fee", BigInteger, nullable=False),
        Column("profit", BigInteger),
        Column("roll", Boolean, nullable=False),
        Column("late", Boolean, nullable=False),
        Index("ix_fills_time", "account_id", "time"),
    )
    op.create_table(
        "ledger",
        Column("account_id", Integer, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("kind", Text, nullable=False),
        Column("debit", Text, nullable=False),
        Column("credit", Text, nullable=False),
        Column("amount", BigInteger, nullable=False),
    )
    op.create_table(
        "days",
        Column("account_id", Integer, primary_key=True),
        Column("day", Integer, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("equity", BigInteger, nullable=False),
    )
    op.create_table(
        "actions",
        Column("id", Integer, primary_key=True),
        Column("account_id", Integer, ForeignKey("accounts.id"), nullable=False, index=True),
        Column("after_time", BigInteger, nullable=False),
        Column("kind", Text, nullable=False),
        Column("detail", JSON, nullable=False),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_table(
        "alerts",
        Column("id", Integer, primary_key=True),
        Column("key", Text, nullable=False, unique=True),
        Column("kind", Text, nullable=False),
        Column("symbol", Text),
        Column("account", Text),
        Column("message", Text, nullable=False),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_table(
        "switches",
        Column("name", Text, primary_key=True),
        Column("created_at", BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Every bar rewrites every state. Room in its own page saves an index entry and a vacuum,
        # and floats are not worth compressing.
        op.execute("ALTER TABLE states SET (fillfactor = 45, toast_tuple_target = 8160)")
    for table in ("fills", "ledger", "actions"):
        make_append_only(table)
