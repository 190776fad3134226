"""The outbox, broker orders and real fills."""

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
    Text,
    UniqueConstraint,
)

from qtnet_migrations.guards import make_append_only

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "targets",
        Column("account", Text, primary_key=True),
        Column("sequence", BigInteger, nullable=False),
        Column("contract", Text),
        Column("quantity", Integer, nullable=False),
        Column("paper_target", Integer, nullable=False),
        Column("price", BigInteger, nullable=False),
        Column("bar_time", BigInteger, nullable=False),
        Column("valid_from", BigInteger, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_table(
        "outbox",
        Column("id", Text, primary_key=True),
        Column("webhook", Text, nullable=False),
        Column("account", Text),
        Column("body", Text, nullable=False),
        Column("due_at", Double, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
        Column("attempts", Integer, nullable=False),
        UniqueConstraint("webhook", "account"),
    )
    op.create_table(
        "receivers",
        Column("name", Text, primary_key=True),
        Column("accounts", JSON, nullable=False),
        Column("delivered_at", BigInteger),
        Column("failing_since", BigInteger),
        Column("trouble", Text),
        Column("quiet_until", Double, nullable=False),
        Column("tended_at", BigInteger, nullable=False),
    )
    op.create_table(
        "broker_links",
        Column("id", Integer, primary_key=True),
        Column("account", Text, nullable=False),
        Column("environment", Text, nullable=False),
        Column("position", BigInteger, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("found_long", BigInteger, nullable=False),
        Column("found_short", BigInteger, nullable=False),
        Column("checked_at", BigInteger),
        Column("differs_since", BigInteger),
        Column("failing_since", BigInteger),
        Column("trouble", Text),
        Column("quiet_until", Double, nullable=False),
        Column("tended_at", BigInteger, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        UniqueConstraint("account", "environment"),
    )
    op.create_table(
        "broker_orders",
        Column("id", Integer, primary_key=True),
        Column("link_id", Integer, ForeignKey("broker_links.id"), nullable=False),
        Column("client_id", Text, nullable=False, unique=True),
        Column("sequence", BigInteger, nullable=False),
        Column("bar_time", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("reduces", Boolean, nullable=False),
        Column("stamp_ms", BigInteger, nullable=False),
        Column("status", Text, nullable=False),
        Column("detail", Text),
        Column("broker_id", Text),
        Column("filled", BigInteger, nullable=False),
        Column("paper_price", BigInteger),
        Column("paper_fee", BigInteger),
        Column("created_at", BigInteger, nullable=False),
        Index("ix_broker_orders_status", "link_id", "status"),
        Index("ix_broker_orders_bar", "link_id", "bar_time"),
        Index("ix_broker_orders_listed", "link_id", "id"),
    )
    op.create_table(
        "broker_fills",
        Column("link_id", Integer, ForeignKey("broker_links.id"), primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("order_id", Integer, ForeignKey("broker_orders.id")),
        Column("trade_id", Text),
        Column("time", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("price", BigInteger),
        Column("fee", BigInteger, nullable=False),
        Column("fee_asset", Text),
        UniqueConstraint("order_id", "trade_id"),
    )
    op.create_table(
        "broker_ledger",
        Column("link_id", Integer, ForeignKey("broker_links.id"), primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("fill_number", BigInteger, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("kind", Text, nullable=False),
        Column("debit", Text, nullable=False),
        Column("credit", Text, nullable=False),
        Column("amount", BigInteger, nullable=False),
        Column("asset", Text, nullable=False),
    )
    for table in ("broker_fills", "broker_ledger"):
        make_append_only(table)
