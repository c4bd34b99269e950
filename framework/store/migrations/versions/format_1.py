"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_jobs()
    op.create_table(
        "tallies",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("pool", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, primary_key=True),
        sa.Column("jobs", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "instances",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("job", SERIAL, sa.ForeignKey("jobs.serial", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("instances_by_job", "instances", ["job"])
    op.create_table(
        "entries",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    leader = op.create_table(
        "leader",
        sa.Column("term", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.bulk_insert(leader, [{"term": 0, "expires_at": 0}])


def _create_jobs() -> None:
    in_byte_order = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "jobs",
        sa.Column("serial", SERIAL, primary_key=True),
        sa.Column("id", in_byte_order, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("group_id", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("settled_at", sa.Double),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_index("jobs_by_id", "jobs", ["id"], unique=True)
    op.create_index("jobs_by_state", "jobs", ["state", "submitted_at", "serial"])
    op.create_index("jobs_by_owner", "jobs", ["owner", "state", "submitted_at", "serial"])
    for name, columns in (
        ("jobs_by_group", ["group_id", "state", "submitted_at", "serial"]),
        ("jobs_by_end", ["settled_at"]),
    ):
        present = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "jobs", columns, sqlite_where=present, postgresql_where=present)
