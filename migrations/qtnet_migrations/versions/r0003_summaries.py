"""What charts need: coarser series, and the gaps in the bars."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "summaries",
        Column("account_id", Integer, primary_key=True),
        Column("minutes", Integer, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("point", LargeBinary, nullable=False),
        Column("twin", LargeBinary),
    )
    op.create_table(
        "gaps",
        Column("symbol", Text, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("previous_time", BigInteger, nullable=False),
        Column("minutes", Integer, nullable=False),
    )
