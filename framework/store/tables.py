"""The schema. Every change to it needs a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# SQLite numbers rows only through INTEGER, which is 64 bits wide there.
_Serial = BigInteger().with_variant(Integer(), "sqlite")
# Byte order, as in SQLite, so that a prefix is a range of the index.
_Id = Text().with_variant(Text(collation="C"), "postgresql")


def _partial_index(name: str, column: str, *more: str) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(name, column, *more, sqlite_where=present, postgresql_where=present)


jobs = Table(
    "jobs",
    metadata,
    Column("serial", _Serial, primary_key=True),
    Column("id", _Id, nullable=False),
    Column("owner", Text, nullable=False),
    Column("pool", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("group_id", Text),
    Column("state", Text, nullable=False),
    Column("submitted_at", Double, nullable=False),
    Column("settled_at", Double),  # Empty while the engine holds the job.
    Column("job", Text, nullable=False),  # As submitted. It never changes.
    Column("progress", Text, nullable=False),
    Index("jobs_by_id", "id", unique=True),
    Index("jobs_by_state", "state", "submitted_at", "serial"),
    Index("jobs_by_owner", "owner", "state", "submitted_at", "serial"),
    _partial_index("jobs_by_group", "group_id", "state", "submitted_at", "serial"),
    _partial_index("jobs_by_end", "settled_at"),
)

tallies = Table(
    "tallies",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("state", Text, primary_key=True),
    Column("jobs", BigInteger, nullable=False),
)

instances = Table(
    "instances",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job", _Serial, ForeignKey("jobs.serial", ondelete="CASCADE"), nullable=False),
    Index("instances_by_job", "job"),
)

entries = Table(  # Small JSON documents: controls, tokens and framework ids.
    "entries",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

leader = Table(  # Exactly one row.
    "leader",
    metadata,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("expires_at", Double, nullable=False),
)
