"""The schema. Every change to it needs a migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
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
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData()

# SQLite numbers rows only through INTEGER, which is 64 bits wide there.
_Serial = BigInteger().with_variant(Integer(), "sqlite")
# Byte order, as in SQLite, so that a prefix is a range of the index.
_Id = Text().with_variant(Text(collation="C"), "postgresql")


def upsert(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def _partial_index(name: str, column: str, *more: str, where: str = "") -> Index:
    """By default, of the rows in which the first column is not empty."""
    condition = text(where or f"{column} IS NOT NULL")
    return Index(name, column, *more, sqlite_where=condition, postgresql_where=condition)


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
    Column("hosts", Text),  # Of its latest try, each between spaces.
    Column("backfilled", Boolean),  # Empty unless a live attempt is flagged.
    Column("failed_by", Text),
    Column("revived", Boolean),  # By a prerequisite's retry, until it is itself named in one.
    # With these counts, a save writes only what is new to `instances` and `accounting`.
    Column("launches", BigInteger, nullable=False, server_default="0"),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("accounted", Integer, nullable=False, server_default="0"),
    Column("upload", Text),
    Column("command", Text),  # How it starts, as it was sent, to be searched.
    Column("preempted_at", Double),  # The last time.
    Index("jobs_by_id", "id", unique=True),
    Index("jobs_by_state", "state", "submitted_at", "serial"),
    Index("jobs_by_owner", "owner", "state", "submitted_at", "serial"),
    _partial_index("jobs_by_group", "group_id", "state", "submitted_at", "serial"),
    _partial_index("jobs_by_end", "settled_at"),
    _partial_index("jobs_backfilled", "backfilled", "submitted_at", "serial"),
    _partial_index("jobs_by_failed_by", "failed_by"),
    _partial_index("jobs_by_upload", "upload"),
    _partial_index("jobs_by_preemption", "preempted_at"),
    _partial_index("jobs_unaccounted", "serial", where="accounted < attempts"),
)

tallies = Table(
    "tallies",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("state", Text, primary_key=True),
    Column("jobs", BigInteger, nullable=False),
)

instances = Table(  # A row for each attempt, so one for each member of a gang.
    "instances",
    metadata,
    Column("id", Text, primary_key=True),
    Column("job", _Serial, ForeignKey("jobs.serial", ondelete="CASCADE"), nullable=False),
    Index("instances_by_job", "job"),
)

accounting = Table(  # The columns are those of `accounting.Totals`.
    "accounting",
    metadata,
    Column("hour", Integer, primary_key=True),
    Column("owner", Text, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("team", Text, primary_key=True),  # Empty for none.
    *(Column(name, BigInteger, nullable=False) for name in ("jobs", "attempts", "preemptions")),
    *(
        Column(name, Double, nullable=False)
        for name in ("cpus", "mem", "gpus", "lost_cpus", "lost_gpus", "wait", "longest_wait")
    ),
)

pool_sizes = Table(  # Sums over the samples of an hour.
    "pool_sizes",
    metadata,
    Column("pool", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("samples", Integer, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("cpus", "mem", "gpus")),
)

notices = Table(  # The columns are those of `notices.Notice`.
    "notices",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("of_group", Boolean, primary_key=True),
    Column("url", Text, primary_key=True),
    Column("due_at", Double, nullable=False),
    Column("failures", Integer, nullable=False),
    Index("notices_by_time", "due_at"),
)

archives = Table(  # All that we have put in the file store. A row comes before its file.
    "archives",
    metadata,
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("digest", Text),  # Of an upload.
    Column("job", _Serial, ForeignKey("jobs.serial", ondelete="SET NULL")),  # Of an output.
    Column("member", Integer),
    Column("task_id", Text),
    Column("size", BigInteger),  # Empty until the file is whole.
    Column("used_at", Double, nullable=False),
    Index("archives_by_owner", "owner", "digest"),
    Index("archives_by_job", "job", "member"),
)

secrets = Table(
    "secrets",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("set_at", Double, nullable=False),
)

entries = Table(  # Small JSON documents: controls, tokens, sessions and framework ids.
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
