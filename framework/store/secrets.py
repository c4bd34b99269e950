"""Users' secrets."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from framework.store.tables import secrets


def put(db: Connection, owner: str, name: str, value: str, now: float) -> None:
    delete(db, owner, name)
    db.execute(secrets.insert().values(owner=owner, name=name, value=value, set_at=now))


def delete(db: Connection, owner: str, name: str) -> bool:
    gone = db.execute(secrets.delete().where(secrets.c.owner == owner, secrets.c.name == name))
    return gone.rowcount > 0


def names(db: Connection, owner: str) -> dict[str, float]:
    """With when each was set."""
    found = select(secrets.c.name, secrets.c.set_at).where(secrets.c.owner == owner)
    return dict(sorted(db.execute(found).tuples()))


def values(db: Connection, owner: str, wanted: Collection[str]) -> dict[str, str]:
    """Those that do not exist are left out."""
    found = select(secrets.c.name, secrets.c.value).where(secrets.c.owner == owner)
    return dict(db.execute(found.where(secrets.c.name.in_(wanted))).tuples().all())
