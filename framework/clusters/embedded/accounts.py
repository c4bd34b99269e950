"""What `embedded.run_as_owner` takes: Unix accounts, and sandboxes that they can reach."""

import os
import pwd
import shutil
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from framework.clusters.settings import EmbeddedSettings
from placement.errors import InputError


class UnixAccount(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    variables: dict[str, str]


def find_account(user: str) -> UnixAccount | None:
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        return None
    variables = {"HOME": entry.pw_dir, "USER": user, "LOGNAME": user, "TMPDIR": "/tmp"}
    return UnixAccount(entry.pw_uid, entry.pw_gid, os.getgrouplist(user, entry.pw_gid), variables)


def keep_users_apart(root: Path, sandboxes: Path, settings: EmbeddedSettings) -> None:
    """Once users may have left jobs, a start without the setting would run those as root."""
    mark = root / "has-users"
    if settings.run_as_owner:
        for private in (root.parent, root):
            private.chmod(0o700)
        mark.touch()
        _move_out(sandboxes, settings.sandbox_folder)
    elif mark.exists():
        raise InputError(
            "users' jobs would run as this server's account; set embedded.run_as_owner again, "
            f"or kill their jobs with it set and then delete {mark}"
        )


def _move_out(sandboxes: Path, into: Path) -> None:
    """Leave a link in their place. An owner could not name a path within the state folder."""
    if not into.exists():
        into.mkdir(parents=True)
        into.chmod(0o711)
    for folder in (into.resolve(), *into.resolve().parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise InputError(f"embedded.sandbox_folder: users cannot pass through {folder}")
    if sandboxes.is_symlink() and sandboxes.exists():
        return
    outside = Path(tempfile.mkdtemp(prefix="sandboxes-", dir=into.absolute()))
    if sandboxes.exists():
        for sandbox in sandboxes.iterdir():
            sandbox.chmod(0o700)
            shutil.move(sandbox, outside)
        sandboxes.rmdir()
    outside.chmod(0o711)
    sandboxes.unlink(missing_ok=True)
    sandboxes.symlink_to(outside)
