"""Accounting totals, and more columns by which to find jobs.

All of it starts empty. What derives from the jobs' records is filled in after the upgrade.
"""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for name, kind in (("hosts", sa.Text), ("backfilled", sa.Boolean), ("failed_by", sa.Text)):
        op.add_column("jobs", sa.Column(name, kind))
    op.add_column("jobs", sa.Column("revived", sa.Boolean))
    op.add_column("jobs", sa.Column("launches", sa.BigInteger, nullable=False, server_default="0"))
    for name in ("attempts", "accounted"):
        op.add_column("jobs", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    for name, columns, rows in (
        ("jobs_backfilled", ["backfilled", "submitted_at", "serial"], "backfilled IS NOT NULL"),
        ("jobs_by_failed_by", ["failed_by"], "failed_by IS NOT NULL"),
        ("jobs_unaccounted", ["serial"], "accounted < attempts"),
    ):
        where = sa.text(rows)
        op.create_index(name, "jobs", columns, sqlite_where=where, postgresql_where=where)

    counts = ("jobs", "attempts", "preemptions")
    seconds = ("cpus", "mem", "gpus", "lost_cpus", "lost_gpus", "wait", "longest_wait")
    op.create_table(
        "accounting",
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("pool", sa.Text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        *(sa.Column(name, sa.Double, nullable=False) for name in seconds),
    )
