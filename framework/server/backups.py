"""`backup` and `restore`: a store to a file, and back."""

import asyncio
import shutil
import tempfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from sqlalchemy import URL, Connection

from framework.service.folder import StateFolder, blaming
from framework.store import backups, entries, queries
from framework.store.database import Database, locate
from framework.store.entries import Kind
from framework.store.errors import CorruptStoreError, UnusableStoreError
from framework.store.leadership import FileLock
from framework.store.settings import StoreSettings
from framework.store.store import Store
from placement.errors import InputError
from placement.model.phrases import counted


def back_up(file: Path, *, state: Path, db: str | None) -> str:
    """It takes no lock and changes nothing, so a server may be running. Says what was done."""
    with closing(Database(locate(db, state))) as source, blaming(file):
        if source.file and not source.file.is_file():
            raise InputError(f"{source.file}: there is no store; name it with --state or --db")
        if file.exists():
            raise InputError(f"{file}: it exists already; give each backup a name of its own")
        if not file.absolute().parent.is_dir():
            raise InputError(f"{file.parent}: no such folder")
        return f"Wrote {counted(_copy(source, file), 'job')} to {file}."


def restore(file: Path, *, state: Path, db: str | None, old_tokens: bool) -> list[str]:
    """Replace what the store holds, in one transaction. Says what was done."""
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    folder, url = StateFolder(state), locate(db, state)
    aside = folder.path / f"before-restore-{datetime.now():%Y%m%d-%H%M%S.%f}.db"
    with (
        blaming(folder.path),
        tempfile.TemporaryDirectory(dir=folder.path) as scratch,
        closing(Database.at(Path(scratch, "backup.db"))) as draft,
    ):
        # The copy is migrated and mended, and the backup stays as it is.
        with closing(Database.at(file)) as backup:
            count = _copy(backup, Path(draft.name))
        draft.prepare()
        with _open_or_start_over(url, aside) as store:
            lost = _mend(draft, store, folder.revoked_tokens(), old_tokens)
            asyncio.run(_replace(store, draft, aside))
    said = [f"Restored {counted(count, 'job')} to {store.name}."]
    if aside.exists():
        said.append(f"What it held before is in {aside}.")
    if lost:
        said.append(
            f"Left out {counted(lost, 'token')} of the backup that may have been revoked since. "
            "Issue new ones, or restore again with --old-tokens."
        )
    return said


def _copy(source: Database, file: Path) -> int:
    source.check()
    with source.reading() as db:
        return backups.write_snapshot(db, source.name, file)


def _open_or_start_over(url: URL, aside: Path) -> Store:
    try:
        return Store(url, StoreSettings.model_construct())
    except CorruptStoreError:
        damaged = Path(url.database or "")
        with closing(FileLock(damaged)):
            for suffix in ("-wal", ""):
                if Path(f"{damaged}{suffix}").exists():
                    shutil.move(f"{damaged}{suffix}", f"{aside}{suffix}")
        return Store(url, StoreSettings.model_construct())


def _mend(draft: Database, store: Store, revoked: set[str], old_tokens: bool) -> int:
    """Allow for what has happened since the backup. Returns how many tokens are in doubt."""
    tokens = {}
    with suppress(UnusableStoreError):  # Their damage may be the reason for this restore.
        tokens = asyncio.run(store.read(entries.load, Kind.TOKEN))
    with draft.writing() as db:
        backups.skip_used_task_ids(db)
        old = entries.load(db, Kind.TOKEN)
        in_doubt = {digest: old[digest] for digest in old.keys() - tokens.keys() - revoked}
        backups.replace_tokens(db, tokens | in_doubt if old_tokens else tokens)
    return 0 if old_tokens else len(in_doubt)


async def _replace(store: Store, draft: Database, aside: Path) -> None:
    def replace(db: Connection) -> None:
        if any(queries.counts(db, None, None).values()):
            backups.write_snapshot(db, store.name, aside)
        with draft.reading() as source:
            backups.replace_contents(db, source)

    async with store.sole_use():
        await store.write(replace)
