"""The server's copies of logs, when a log rotates, breaks off or outgrows its room."""

import asyncio
import os
import time
import tracemalloc
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from framework.clusters.kubernetes.api import ApiError
from framework.clusters.kubernetes.logs import PodLogs
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt
from placement.wire.kubernetes.command import FIRST_LINE
from placement.wire.kubernetes.outcomes import DELETED
from placement.wire.kubernetes.pods import TaskPod

POD = TaskPod("job.1", "pod", "uid", "node", True, True, False, None, None, None, None)
ATTEMPT = Attempt("job.1", "node", "node", 0)
ROTATED = b"[offerpack: output may be missing here: the kubelet rotated this log unread]\n"


class Kubelet:
    """In place of the `Api`. Each read is answered with the log that the test gives."""

    pods = server = ""
    timeout = 5

    def __init__(self, folder, **settings):
        self.logs = PodLogs(self, folder, KubernetesSettings(**settings))
        self.logs.pod_of = lambda _: self.pod
        self.pod = POD

    def read(self, *chunks):
        self._chunks = chunks
        return asyncio.run(self.logs.read(ATTEMPT, "stdout", 0, 10**6))

    @asynccontextmanager
    async def stream(self, path, query, silence):
        self.since = query.get("sinceTime")
        yield SimpleNamespace(content=self)

    async def iter_chunked(self, _):
        for chunk in self._chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk


def at(second, text):
    return f"2026-01-01T02:00:{second:012.9f}+02:00 {text}".encode()


def test_each_read_goes_on_where_the_last_ended(tmp_path):
    kubelet = Kubelet(tmp_path)
    first = at(1.1, "a\n"), at(1.2, "b\n"), at(1.2, "c")
    assert kubelet.read(*first) == b"a\nb\nc"
    again = b"the rest of a long line\n", *first, b"d\n" + at(2, "e\n")
    assert kubelet.read(*again) == b"a\nb\ncd\ne\n"
    assert kubelet.since == "2026-01-01T00:00:01Z"


def test_a_log_that_was_rotated_is_added_to_what_was_read_and_the_gap_is_named(tmp_path):
    kubelet = Kubelet(tmp_path)
    kubelet.read(at(1, "old\n"))
    assert kubelet.read(at(2, "new\n")) == b"old\n" + ROTATED + b"new\n"


def test_a_log_is_not_taken_for_whole_until_a_read_after_the_end_succeeds(tmp_path):
    kubelet = Kubelet(tmp_path)
    kubelet.pod = POD._replace(ending=DELETED)
    with pytest.raises(ConnectionError, match="broke"):
        kubelet.read(at(1, "a\n"), ApiError("broke"))
    restarted = Kubelet(tmp_path)
    restarted.pod = kubelet.pod
    assert restarted.read(at(1, "a\n"), at(2, "b\n")) == b"a\nb\n"
    restarted.logs.pod_of = None
    assert restarted.read() == b"a\nb\n"


def test_a_copy_that_could_not_be_finished_says_so(tmp_path):
    kubelet = Kubelet(tmp_path)
    kubelet.read(at(1, "a\n"))
    kubelet.logs.close("job.1")
    assert (
        kubelet.read()
        == b"a\n\n[offerpack: the end of this log may be missing: the kubelet did not give it]\n"
    )


def test_one_task_fills_only_a_tenth_of_the_room_and_its_log_says_so(tmp_path):
    log = Kubelet(tmp_path, max_logs="10k").read(*(at(n, "x" * 99 + "\n") for n in range(50)))
    assert log[:1024] == ((b"x" * 99 + b"\n") * 11)[:1024]
    assert log[1024:].endswith(b"a tenth of kubernetes.max_logs]\n") and log.count(b"[") == 1


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([f"{FIRST_LINE}\n", "a\n"], b"a\n"),
        (["a\n"], ROTATED + b"a\n"),
        ([], b"\n[offerpack: the end of this log may be missing: the kubelet did not give it]\n"),
    ],
)
def test_a_log_whose_start_was_rotated_away_says_so(tmp_path, lines, said):
    kubelet = Kubelet(tmp_path)
    kubelet.pod = POD._replace(marks_its_log=True, ending=DELETED)
    text = b"".join(at(second, line) for second, line in enumerate(lines))
    assert kubelet.read(*(bytes([byte]) for byte in text)) == said


def test_a_long_line_is_not_held_in_memory(tmp_path):
    tracemalloc.start()
    try:
        Kubelet(tmp_path).read(at(1, ""), *[b"x" * 2**16] * 320, b"\n")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (tmp_path / "job.1.part").stat().st_size == 20 * 2**20 + 1
    assert peak < 3 * 2**20


def test_old_copies_go_and_then_the_oldest_until_there_is_room(tmp_path):
    kubelet = Kubelet(tmp_path, max_logs="10k", keep_logs="1d")
    kubelet.read(at(1, "still running\n"))
    sizes = {"job.1.part": 1, "expired.log": 1, "older.log": 6000, "newer.log": 6000, "new.log": 1}
    for hours, (name, size) in zip((99, 25, 3, 2, 1), sizes.items(), strict=True):
        (tmp_path / name).write_bytes(b"x" * size)
        os.utime(tmp_path / name, (time.time() - 3600 * hours,) * 2)

    kubelet.logs.prune()
    assert {path.name for path in tmp_path.iterdir()} == {"job.1.part", "newer.log", "new.log"}


def test_without_a_pod_a_log_is_empty_before_the_start_and_missing_after_the_end(tmp_path):
    kubelet = Kubelet(tmp_path)
    kubelet.pod = None
    assert kubelet.read() == b""
    with pytest.raises(FileNotFoundError, match="no copy of its log"):
        asyncio.run(kubelet.logs.size(ATTEMPT._replace(state=AttemptState.LOST), "stdout"))
