"""Tasks' logs. The server keeps a copy of each, since a log goes when its pod does."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from urllib.parse import quote

from framework.clusters.driver import SandboxFile
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.log_copies import Place, Reading
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.paths import GoneError, check_span, inside_sandbox
from placement.errors import InputError
from placement.model.records import Attempt
from placement.wire.kubernetes.names import CONTAINER
from placement.wire.kubernetes.pods import TaskPod

log = logging.getLogger(__name__)

_FILES = ("stderr", "stdout")
_CUT_SHORT = b"\n[offerpack: the end of this log may be missing: the kubelet did not give it]\n"
_MOST_FOLLOWED = 200
"""Of running pods, and as many again of those that are being deleted."""
_CHUNK_BYTES = 2**16
_ATTACH_SECONDS = 2
_FOLLOW_AGAIN_SECONDS = 5
_PRUNE_SECONDS = 600


@dataclass(slots=True)
class _Copy:
    """Of a log that may still grow."""

    place: Place = field(default_factory=Place)
    size: int = 0
    whole: bool = False
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)
    follower: asyncio.Task[None] | None = None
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
        self._growing = 0
        """The bytes of all copies that are not closed, which cannot be pruned."""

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
            await self.until_followed(pod.task_id)
            return
        try:
            async with asyncio.timeout(self._api.timeout):
                await copy.fetching.acquire()
            try:
                if pod.has_log and not self._path(pod.task_id).exists():
                    found = await self._append(pod, copy, follow=False)
                    copy.whole |= pod.ending is not None and (found or _is_empty(pod, copy))
            finally:
                copy.fetching.release()
        except (ApiError, OSError) as error:
            # The kubelet drops a deleted pod's log at once. `follow` has copied what it could.
            if not (pod.deleting and pod.ending):
                raise ConnectionError(str(error) or "its log is still being copied") from None
        if pod.ending:
            self.close(pod.task_id)

    async def follow(self, pod: TaskPod) -> None:
        """Copy a log as it is written, before the kubelet rotates it or drops it with its pod."""
        if not pod.has_log or self._path(pod.task_id).exists():
            return
        copy = self._copies.setdefault(pod.task_id, _Copy())
        while not copy.attached and (pod.deleting or self._has_room_to_follow()):
            await self._follow_once(pod, copy)
            await asyncio.sleep(_FOLLOW_AGAIN_SECONDS)
            latest = self.pod_of(pod.task_id) if self.pod_of else None
            if latest is None or latest.ending or latest.deleting:
                return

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
        self._growing -= copy.size
        if copy.follower:
            copy.follower.cancel()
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
        raise GoneError(
            "its pod has gone, and this server has no copy of its log: that has been pruned, "
            "or is in the state folder of the server that led at the time"
        )

    def _has_room_to_follow(self) -> bool:
        return self._followed < _MOST_FOLLOWED and self._growing < self._room // 2

    async def _follow_once(self, pod: TaskPod, copy: _Copy) -> None:
        attached = copy.attached = asyncio.Event()
        copy.follower, copy.whole = asyncio.current_task(), False
        self._followed += 1
        try:
            follow = self._followed <= 2 * _MOST_FOLLOWED
            async with copy.fetching:
                copy.whole = await self._append(pod, copy, follow=follow) and follow
        except (ApiError, OSError) as error:
            log.debug("cannot follow the log of %s: %s", pod.task_id, error)
        finally:
            self._followed -= 1
            attached.set()
            copy.attached = copy.follower = None

    async def _append(self, pod: TaskPod, copy: _Copy, *, follow: bool) -> bool:
        """Returns whether the kubelet had any line, and all were read."""
        query = {"container": CONTAINER, "timestamps": "true", "follow": str(follow).lower()}
        if copy.place.stamp:
            query["sinceTime"] = f"{copy.place.stamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        address, silence = f"{self._api.pods}/{pod.name}/log", None if follow else self._api.timeout
        async with self._api.stream(address, query, silence) as response:
            if follow and copy.attached:
                copy.attached.set()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self._path(pod.task_id, ".part")
            path.touch(mode=0o600)
            with path.open("r+b") as file:
                reading = Reading(file, copy.place, self._room // 10, marked=pod.marks_its_log)
                async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                    reading.feed(chunk)
                    file.flush()
                    self._note_size(copy, file.tell())
                    if follow and not pod.deleting and self._growing > self._room // 2:
                        return False
                    await asyncio.sleep(0)  # A backlog must not hold the event loop.
                reading.finish()
        return reading.resumed

    def _note_size(self, copy: _Copy, size: int) -> None:
        grown = max(size - copy.size, 0)
        copy.size += grown
        self._written += grown
        self._growing += grown

    def _existing(self, task_id: str) -> Path | None:
        paths = self._path(task_id), self._path(task_id, ".part")
        return next((path for path in paths if path.exists()), None)

    def _path(self, task_id: str, suffix: str = ".log") -> Path:
        return self._folder / (quote(task_id, safe="") + suffix)


def _is_empty(pod: TaskPod, copy: _Copy) -> bool:
    """Whether it is right that the kubelet has no line, and not because it rotated them away."""
    return not (pod.deleting or copy.place.stamp or (pod.marks_its_log and pod.started))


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
