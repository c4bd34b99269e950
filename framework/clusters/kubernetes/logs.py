"""Tasks' logs. The server keeps a copy of each, since a log goes when its pod does."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from framework.clusters.driver import SandboxFile
from framework.clusters.kubernetes.api import Api, ApiError, whole_lines
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.paths import check_span, inside_sandbox
from placement.errors import InputError
from placement.model.records import Attempt
from placement.wire.kubernetes.names import CONTAINER
from placement.wire.kubernetes.pods import TaskPod

log = logging.getLogger(__name__)

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d)) ")
_FILES = ("stderr", "stdout")
_CUT_SHORT = b"\n[offerpack: the end of this log may be missing]\n"
_MOST_FOLLOWED = 200
_ATTACH_SECONDS = 2
_PRUNE_SECONDS = 600


@dataclass(slots=True)
class _Copy:
    """Of a log that may still grow. Each fetch starts over at the last time stamp that it saw."""

    stamp: datetime | None = None
    offset: int = 0
    """Where the first line with that stamp is in the file."""
    whole: bool = False
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)
    attached: asyncio.Event | None = None
    """Exists while the log is being followed, and is set once the kubelet has answered."""


class PodLogs:
    """As `Sandboxes`: `stdout` holds both streams, `stderr` is empty, and that is all."""

    def __init__(self, api: Api, folder: Path, settings: KubernetesSettings) -> None:
        self.pod_of: Callable[[str], TaskPod | None] | None = None
        """Set during a session."""
        self._api = api
        self._folder = folder
        self._keep_seconds = settings.keep_logs
        self._room = int(settings.max_logs * 2**20)
        self._copies: dict[str, _Copy] = {}
        self._followed = 0
        self._written = 0

    async def browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        if inside_sandbox(path).parts:
            raise _only_logs(path)
        file = await self._fresh(attempt)
        size, at = (file.stat().st_size, file.stat().st_mtime) if file else (0, attempt.launched_at)
        return [SandboxFile(name, "-r--r--r--", size * (name == "stdout"), at) for name in _FILES]

    async def size(self, attempt: Attempt, path: str) -> int:
        file = await self._fresh(attempt) if _is_stdout(path) else None
        return file.stat().st_size if file else 0

    async def read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        check_span(offset, length)
        if not _is_stdout(path):
            return b""
        file = self._existing(attempt.task_id)
        if length and (file is None or file.stat().st_size < offset + length):
            file = await self._fresh(attempt)
        if file is None or offset >= (size := file.stat().st_size):
            return b""
        with file.open("rb") as source:
            return os.pread(source.fileno(), min(length, size - offset), offset)

    async def fetch(self, pod: TaskPod) -> None:
        """Update the copy, and close it if the pod has ended. Raises `ConnectionError`."""
        copy = self._copies.setdefault(pod.task_id, _Copy())
        if copy.attached and not pod.ending:
            return
        try:
            async with asyncio.timeout(self._api.timeout):
                await copy.fetching.acquire()
            try:
                if pod.has_log and not self._path(pod.task_id).exists():
                    found = await self._append(pod, copy, follow=False)
                    copy.whole |= pod.ending is not None and (found or not pod.deleting)
            finally:
                copy.fetching.release()
        except (ApiError, OSError) as error:
            # The kubelet drops a deleted pod's log at once. `follow` has copied what it could.
            if not (pod.deleting and pod.ending):
                raise ConnectionError(str(error) or "its log is still being copied") from None
        if pod.ending:
            self.close(pod.task_id)

    async def follow(self, pod: TaskPod) -> None:
        """Copy the log of a pod that is being deleted, to its last line."""
        if not pod.has_log or self._path(pod.task_id).exists():
            return
        copy = self._copies.setdefault(pod.task_id, _Copy())
        if copy.attached:
            return
        attached = copy.attached = asyncio.Event()
        self._followed += 1
        try:
            follow = self._followed <= _MOST_FOLLOWED
            async with copy.fetching:
                await self._append(pod, copy, follow=follow)
                copy.whole = follow
        except (ApiError, OSError) as error:
            log.warning("the end of the log of %s may be missing: %s", pod.task_id, error)
        finally:
            self._followed -= 1
            attached.set()
            copy.attached = None

    async def until_followed(self, task_id: str) -> None:
        """Wait a little for a `follow` that has just been started to reach the kubelet."""
        await asyncio.sleep(0)
        copy = self._copies.get(task_id)
        if copy and copy.attached:
            with suppress(TimeoutError):
                await asyncio.wait_for(copy.attached.wait(), _ATTACH_SECONDS)

    def close(self, task_id: str) -> None:
        """What has been copied is all that there will be."""
        copy, path = self._copies.pop(task_id, _Copy()), self._path(task_id, ".part")
        with suppress(OSError):
            if not copy.whole and path.exists():
                with path.open("ab") as file:
                    file.write(_CUT_SHORT)
            path.rename(self._path(task_id))

    def discard(self, task_id: str) -> None:
        """A store that was restored from a backup uses task ids again."""
        with suppress(OSError):
            self._path(task_id).unlink()

    async def keep_pruning(self) -> None:
        while True:
            self._written = 0
            await asyncio.to_thread(self.prune)
            again_at = time.monotonic() + min(_PRUNE_SECONDS, self._keep_seconds)
            while time.monotonic() < again_at and self._written < self._room // 10:
                await asyncio.sleep(1)

    def prune(self) -> None:
        growing = {self._path(task_id, ".part") for task_id in list(self._copies)}
        files = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                files.append((path.stat().st_mtime, path.stat().st_size, path))
        used = sum(size for _, size, _ in files)
        for modified_at, size, path in sorted(files):
            too_old = modified_at < time.time() - self._keep_seconds
            if (too_old or used > self._room) and path not in growing:
                used -= size
                with suppress(OSError):
                    path.unlink()

    async def _fresh(self, attempt: Attempt) -> Path | None:
        """None if the task has written nothing yet."""
        task_id = attempt.task_id
        if not self._path(task_id).exists():
            if self.pod_of is None:
                raise ConnectionError(f"not connected to {self._api.server}")
            if pod := self.pod_of(task_id):
                await self.fetch(pod)
                return self._existing(task_id)
        if (file := self._existing(task_id)) or attempt.live:
            return file
        raise FileNotFoundError("its pod is gone, and this server has no copy of its log")

    async def _append(self, pod: TaskPod, copy: _Copy, *, follow: bool) -> bool:
        """Returns whether the kubelet had any line."""
        query = {"container": CONTAINER, "timestamps": "true", "follow": str(follow).lower()}
        if copy.stamp:
            query["sinceTime"] = f"{copy.stamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        address, silence = f"{self._api.pods}/{pod.name}/log", None if follow else self._api.timeout
        async with self._api.stream(address, query, silence) as response:
            if follow and copy.attached:
                copy.attached.set()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self._path(pod.task_id, ".part")
            path.touch(mode=0o600)
            with path.open("r+b") as file:
                resumed = False
                async for lines in whole_lines(response):
                    resumed = self._write(file, copy, lines, resumed)
                    file.flush()
        return resumed

    def _write(self, file: BinaryIO, copy: _Copy, lines: list[bytes], resumed: bool) -> bool:
        """Returns whether the place to go on from has been found."""
        for line in lines:
            # The rest of a long line comes with no stamp, and so do the kubelet's own excuses.
            if not (match := _STAMP.match(line)):
                continue
            stamp = datetime.fromisoformat(match[1].decode())
            if not resumed:
                if copy.stamp is None:
                    file.truncate(0)  # An earlier server may have left more than the kubelet has.
                elif stamp < copy.stamp:
                    continue
                elif stamp == copy.stamp:
                    file.seek(copy.offset)
                else:  # The log has been rotated.
                    file.seek(0, os.SEEK_END)
                resumed = True
            offset = file.tell()
            if stamp != copy.stamp:
                copy.stamp, copy.offset = stamp, offset
            self._written += file.write(line[match.end() :][: max(self._room // 10 - offset, 0)])
        return resumed

    def _existing(self, task_id: str) -> Path | None:
        paths = self._path(task_id), self._path(task_id, ".part")
        return next((path for path in paths if path.exists()), None)

    def _path(self, task_id: str, suffix: str = ".log") -> Path:
        return self._folder / (quote(task_id, safe="") + suffix)


def _is_stdout(path: str) -> bool:
    name = str(inside_sandbox(path))
    if name not in _FILES:
        raise _only_logs(path)
    return name == "stdout"


def _only_logs(path: str) -> InputError:
    return InputError(
        f"{path}: on Kubernetes only stdout and stderr can be read; "
        "write other files to a volume of the pod template"
    )
