"""Builds the embedded host, and says whose jobs it takes."""

import os
from functools import partial
from pathlib import Path

from framework.clusters.driver import Cluster, ClusterKind
from framework.clusters.embedded.accounts import find_account
from framework.clusters.embedded.agent import NO_IMAGES
from framework.clusters.embedded.driver import EmbeddedDriver
from framework.clusters.embedded.processes import execute
from framework.clusters.embedded.tasks import stop_all
from framework.clusters.embedded.transfers import LocalTransfers
from framework.clusters.settings import EmbeddedSettings
from placement.errors import InputError, RefusedError
from placement.model.jobs import Job
from placement.wire.mesos.command import check_size


def open_embedded(settings: EmbeddedSettings, root: Path, *, allow_root: bool) -> Cluster:
    if settings.run_as_owner and os.geteuid():
        raise InputError("embedded.run_as_owner: only a server that runs as root can do that")

    def admit(job: Job) -> Job:
        if job.image:
            raise RefusedError(job.id, "image", NO_IMAGES)
        if settings.run_as_owner and not find_account(job.user):
            raise RefusedError(job.id, "user", f"{job.user} has no account on this machine")
        if reason := check_size(job):
            raise RefusedError(job.id, "command", reason)
        return job

    def forbids(user: str) -> str | None:
        if not settings.run_as_owner:
            return (
                "the embedded host takes only the operator's jobs, unless the operator sets "
                "embedded.run_as_owner"
            )
        if (account := find_account(user)) and not (account.uid or allow_root):
            return "your tasks would run as root; the operator can set server.allow_root"
        return None

    async def tear_down(_: str | None) -> str:
        await stop_all(root)
        return "Ended the tasks on this machine."

    driver = EmbeddedDriver(settings, root)
    transfers = LocalTransfers(root, driver.sandboxes)
    return Cluster(
        ClusterKind.EMBEDDED, driver, admit, forbids, tear_down, transfers, partial(execute, root)
    )
