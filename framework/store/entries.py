"""Small JSON documents, filed by kind and key."""

import json
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, select

from framework.store.errors import UnusableStoreError
from framework.store.tables import entries


class Kind(StrEnum):
    CONTROL = "control"
    FRAMEWORK_ID = "framework_id"
    SESSION = "session"
    TOKEN = "token"


def load(db: Connection, kind: Kind) -> dict[str, Any]:
    query = select(entries.c.key, entries.c.value).where(entries.c.kind == kind.value)
    try:
        return {key: json.loads(value) for key, value in db.execute(query.order_by(entries.c.key))}
    except ValueError as error:
        raise UnusableStoreError(
            f"the store is corrupt: a {kind} cannot be read; restore it from a backup"
        ) from error


def put(db: Connection, kind: Kind, key: str, value: object) -> None:
    """None deletes the entry."""
    db.execute(entries.delete().where(entries.c.kind == kind.value, entries.c.key == key))
    if value is not None:
        db.execute(entries.insert().values(kind=kind.value, key=key, value=json.dumps(value)))


def stored_framework_ids(db: Connection) -> dict[str, str]:
    """The id under which our tasks run, by kind of cluster. The embedded host needs none."""
    return load(db, Kind.FRAMEWORK_ID)


def keep_framework_id(db: Connection, cluster: str, framework_id: str | None) -> None:
    put(db, Kind.FRAMEWORK_ID, str(cluster), framework_id)
