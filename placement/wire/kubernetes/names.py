"""The names by which a server knows its own pods."""

import hashlib
import re
from functools import lru_cache

from placement.actions import Task

OWNER_LABEL = "offerpack/server"
PLACEHOLDER_LABEL = "offerpack/placeholder"
JOB = "offerpack/job"
"""A label, like `USER`. It is also an annotation of placeholders, and of the pods that we bind."""
TEAM = "offerpack/team"
FINALIZER = "offerpack/result"
"""Keeps a pod, and so its result, until that is stored."""
CONTAINER = "task"
KEEPER = "outputs"
"""The container that keeps a pod, and so its sandbox, until its outputs are stored."""

# Annotations. All that a restarted server must know of a task is on its pod.
TASK = "offerpack/task"
USER = "offerpack/user"
JOB_NAME = "offerpack/name"
TIME_ALLOWED = "offerpack/seconds"
GRACE = "offerpack/grace"
"""The task's own seconds, in a pod that has more for its keeper."""
MEMBER = "offerpack/member"
"""As in `5d41402abc 2/4`: which try of which gang, the rank, and the number of members."""
ADDRESSES = "offerpack/addresses"
"""Of all members, by rank. It is added once each has one."""


@lru_cache(maxsize=4096)
def pod_name(owner: str, task_id: str) -> str:
    """Always the same for one task, so that creating its pod twice is harmless."""
    words = re.findall("[a-z0-9]+", task_id.lower()[:48])
    return "-".join([*words, digest(owner, task_id)])


def try_of(task: Task) -> str:
    """The same for the members of one try of a gang, whose tasks are numbered in rank order."""
    return digest(task.job.id, str(int(task.id.rpartition(".")[2]) - task.member))


def label_value(text: str) -> str:
    """The text itself, if a label can hold it."""
    if re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", text, re.ASCII):
        return text
    return "-".join([*re.findall("[A-Za-z0-9]+", text[:48]), digest(text)])


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
