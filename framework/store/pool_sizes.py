"""How large each pool was in each hour, beside which its use can be judged."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from framework.store.accounting import HOUR
from framework.store.tables import pool_sizes, upsert
from placement.model.resources import Resources

RESOURCES = ("cpus", "mem", "gpus")


def add_sample(db: Connection, now: float, sizes: Mapping[str, Resources]) -> None:
    insert = upsert(db.dialect.name, pool_sizes)
    sums = {name: pool_sizes.c[name] + insert.excluded[name] for name in ("samples", *RESOURCES)}
    adding = insert.on_conflict_do_update(index_elements=pool_sizes.primary_key, set_=sums)
    for pool, size in sizes.items():
        amounts = {name: size.amounts()[name] for name in RESOURCES}
        db.execute(adding, {"pool": pool, "hour": int(now // HOUR), "samples": 1, **amounts})


def means(db: Connection, pool: str, hours: range) -> dict[int, dict[str, float]]:
    """By hour and resource. An hour in which no server led is left out."""
    column = pool_sizes.c
    wanted = column.pool == pool, column.hour >= hours.start, column.hour < hours.stop
    rows = db.execute(select(pool_sizes).where(*wanted)).mappings()
    return {row["hour"]: {name: row[name] / row["samples"] for name in RESOURCES} for row in rows}
