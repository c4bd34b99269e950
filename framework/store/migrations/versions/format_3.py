"""Uploads, outputs, secrets, notices, teams, and more history."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_files_and_secrets()
    _add_history_and_notices()
    _account_by_team()


def _add_files_and_secrets() -> None:
    op.add_column("jobs", sa.Column("upload", sa.Text))
    where = sa.text("upload IS NOT NULL")
    op.create_index(
        "jobs_by_upload", "jobs", ["upload"], sqlite_where=where, postgresql_where=where
    )
    op.create_table(
        "archives",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("digest", sa.Text),
        sa.Column("job", SERIAL, sa.ForeignKey("jobs.serial", ondelete="SET NULL")),
        sa.Column("member", sa.Integer),
        sa.Column("task_id", sa.Text),
        sa.Column("size", sa.BigInteger),
        sa.Column("used_at", sa.Double, nullable=False),
    )
    op.create_index("archives_by_owner", "archives", ["owner", "digest"])
    op.create_index("archives_by_job", "archives", ["job", "member"])
    op.create_table(
        "secrets",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sa.Column("set_at", sa.Double, nullable=False),
    )


def _add_history_and_notices() -> None:
    op.add_column("jobs", sa.Column("command", sa.Text))
    op.add_column("jobs", sa.Column("preempted_at", sa.Double))
    where = sa.text("preempted_at IS NOT NULL")
    op.create_index(
        "jobs_by_preemption", "jobs", ["preempted_at"], sqlite_where=where, postgresql_where=where
    )
    op.create_table(
        "pool_sizes",
        sa.Column("pool", sa.Text, primary_key=True),
        sa.Column("hour", sa.Integer, primary_key=True),
        sa.Column("samples", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("cpus", "mem", "gpus")),
    )
    op.create_table(
        "notices",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("of_group", sa.Boolean, primary_key=True),
        sa.Column("url", sa.Text, primary_key=True),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
    )
    op.create_index("notices_by_time", "notices", ["due_at"])


def _account_by_team() -> None:
    """SQLite cannot change a primary key, so the table is made anew."""
    counts = ("jobs", "attempts", "preemptions")
    seconds = ("cpus", "mem", "gpus", "lost_cpus", "lost_gpus", "wait", "longest_wait")
    op.rename_table("accounting", "old_accounting")
    op.create_table(
        "accounting",
        sa.Column("hour", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("owner", "pool", "team")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        *(sa.Column(name, sa.Double, nullable=False) for name in seconds),
    )
    kept = ", ".join(("hour", "owner", "pool", *counts, *seconds))
    op.execute(f"INSERT INTO accounting (team, {kept}) SELECT '', {kept} FROM old_accounting")
    op.drop_table("old_accounting")
