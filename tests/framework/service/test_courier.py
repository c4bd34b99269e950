"""Files on their way, while the file store fails."""

import hashlib
import shutil
from collections import namedtuple

import pytest

from framework.store.files import depot, file_store
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.resources import Resources
from tests.fixtures.archives import tar_of
from tests.fixtures.event_loop import eventually

pytestmark = pytest.mark.anyio

JOB = Job("job", Resources.of(1, 32), "ann", "echo once >>out", outputs=("out",))


async def upload(rig, content=b"text", owner="ann"):
    archive = tar_of(("sent", content))

    async def chunks():
        yield archive

    digest = hashlib.sha256(archive).hexdigest()
    await rig.service.depot.add_upload(owner, digest, chunks())
    return digest


def fill_the_disk(monkeypatch):
    usage = namedtuple("Usage", "free")(2**29)
    monkeypatch.setattr(file_store.shutil, "disk_usage", lambda _: usage)


async def test_a_job_does_not_end_until_its_outputs_are_stored(rig, monkeypatch, caplog):
    fill_the_disk(monkeypatch)
    await rig.jobs.submit([JOB, JOB._replace(id="next", outputs=(), after=("job",))])
    await eventually(lambda: "its disk has under 1 GB free" in caplog.text)
    await rig.start()
    assert list((await rig.jobs.states(["job", "next"])).values()) == ["running", "waiting"]
    monkeypatch.undo()
    await rig.reaches("next", "succeeded")
    output = await rig.service.depot.output("job", 0)
    assert (output.task_id, output.contents.members["out"].size) == ("job.1", len("once\n"))


async def test_a_job_whose_outputs_cannot_be_stored_has_not_succeeded(rig, monkeypatch):
    await rig.start(files={"patience": 0.01})
    fill_the_disk(monkeypatch)
    await rig.jobs.submit([JOB])
    assert "outputs could not be kept" in (await rig.reaches("job", "failed")).reason


async def test_an_attempt_that_never_got_its_files_leaves_the_last_outputs_alone(rig):
    job = JOB._replace(command="echo once >>out; exit 1", upload=await upload(rig))
    await rig.jobs.submit([job])
    await rig.reaches("job", "failed")
    for file in rig.folder.glob("files/upload*"):
        file.unlink()
    await rig.jobs.retry(["job"])
    assert (await rig.reaches("job", "failed")).reason.endswith("missing from the file store")
    assert (await rig.service.depot.output("job", 0)).task_id == "job.1"
    assert not await rig.service.depot.has_upload("ann", job.upload)


async def test_a_job_whose_last_outputs_have_gone_starts_without_them(rig, caplog):
    """As after a restore, if a later attempt had replaced those that the backup knows."""
    await rig.jobs.submit([JOB._replace(command="echo once >>out; exit 1")])
    await rig.reaches("job", "failed")
    for file in rig.folder.glob("files/output*"):
        file.unlink()
    await rig.jobs.retry(["job"])
    assert (await rig.reaches("job", "failed")).attempts[-1].exit_code == 1
    output = await rig.service.depot.output("job", 0)
    assert (output.task_id, output.contents.members["out"].size) == ("job.2", len("once\n"))
    assert "the outputs of task job.1 are missing" in caplog.text


async def test_one_users_uploads_cannot_fill_the_file_store(rig):
    await rig.start(files={"max_uploads": 2})
    for content in (b"a", b"b"):
        await upload(rig, content * 2**20)
    with pytest.raises(InputError, match=r"ann's uploads have reached files\.max_uploads"):
        await upload(rig, b"c" * 2**20)
    await upload(rig, b"c" * 2**20, "bob")
    assert len(list(rig.folder.glob("files/*.tar"))) == 3


async def test_only_what_no_job_has_is_pruned(rig, monkeypatch):
    def stored():
        return sorted(file.name.partition("-")[0] for file in rig.folder.glob("files/*.tar"))

    await upload(rig, b"never named")
    await rig.jobs.submit([JOB._replace(upload=await upload(rig))])
    await rig.reaches("job", "succeeded")
    shutil.copy(__file__, rig.folder / "files/theirs.tar")
    await rig.service.depot.prune()
    assert stored() == ["output", "theirs.tar", "upload", "upload"]
    monkeypatch.setattr(depot, "_UNUSED_SECONDS", 0)
    await rig.service.depot.prune()
    assert stored() == ["output", "theirs.tar", "upload"]
    await rig.start(store={"keep_finished": 0.001, "prune_interval": 0.02})
    await eventually(lambda: not rig.sql("SELECT * FROM archives"))
    assert [file.name for file in rig.folder.glob("files/*")] == ["theirs.tar"]
