import io
import stat
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.store.files import archives
from framework.store.files.archives import END, Contents, rewrite
from placement.errors import InputError
from tests.fixtures.archives import link_to, tar_of, unpacked

FOLDER = {"type": tarfile.DIRTYPE}


def rewritten(archive, max_bytes=2**20, only=(".",)):
    target = io.BytesIO()
    contents = Contents(rewrite(io.BytesIO(archive), target, max_bytes, only))
    return target.getvalue(), contents


def test_files_folders_and_links_are_kept_and_can_be_read_in_place():
    name = "d/" + "naïve " * 30
    archive, contents = rewritten(
        tar_of(
            ("./", FOLDER),
            (f"./{name}", b"text"),
            ("same", link_to(f"./{name}", tarfile.LNKTYPE)),
            ("data", link_to("/mnt/data")),
            ("pipe", {"type": tarfile.FIFOTYPE}),
            ("stdout", link_to("/etc/passwd")),
            ("tool", {"mode": 0o6777, "uid": 7}),
        )
    )
    kept = {"d": None, name: b"text", "same": name, "data": "/mnt/data", "tool": b""}
    assert unpacked(archive) == kept
    for member in (contents.members[name], contents.members["same"]):
        assert archive[member.offset :][: member.size] == b"text"
    assert stat.filemode(contents.members["tool"].mode) == "-rwxr-xr-x"


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (tar_of(("../up", b"")), "'../up' is outside the sandbox"),
        (tar_of(("/etc/x", b"")), "'/etc/x' is outside the sandbox"),
        (tar_of(("out", link_to("/etc")), ("out/a/x", b"")), "below 'out', which is not a folder"),
        (tar_of(("x", link_to("/etc/passwd", tarfile.LNKTYPE))), "outside the sandbox"),
        (tar_of(("l", link_to("/etc")), ("x", link_to("l", tarfile.LNKTYPE))), "hard link to no"),
        (tar_of(("x" * 2000, b"")), "too long"),
        (tar_of(("x" * 100_000, b"")), "a header is too long"),
        (tar_of(("big", bytes(2**20))), "over the limit of 1 MB"),
        (tar_of(("a", b"1"), ("b", b"2"))[:1024], "not a whole tar archive"),
        (tar_of(("a", bytes(2000)))[:1024], "not a whole tar archive"),
        (tar_of(("a", b"1"))[:1024] + b"x" * 1024, "not a whole tar archive"),
        (b"", "not a whole tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_is_unsafe_or_broken_is_refused(archive, cause):
    with pytest.raises(InputError, match=cause):
        rewritten(archive)


def test_the_number_of_files_is_limited(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(InputError, match="over 2 files"):
        rewritten(tar_of(("a/b/c", b"")))


def test_only_what_was_asked_for_is_kept():
    archive, _ = rewritten(tar_of(("a/out/x", b"1"), ("a/outer", b"2"), ("b", b"")), only=["a/out"])
    assert unpacked(archive) == {"a": None, "a/out": None, "a/out/x": b"1"}


_paths = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
_members = st.lists(
    st.tuples(_paths, st.sampled_from([b"x", FOLDER, link_to("/"), link_to("a", tarfile.LNKTYPE)])),
    max_size=4,
)


@given(_members, _members, st.lists(_paths, min_size=1, max_size=2))
def test_outputs_over_an_upload_never_put_anything_below_a_link(uploaded, left, outputs):
    try:
        upload, in_upload = rewritten(tar_of(*uploaded))
        output, in_output = rewritten(tar_of(*left), only=outputs)
    except InputError:
        return
    parts = [(output, in_output.spans()), (upload, in_upload.spans(outputs, in_output))]
    joined = b"".join(data[span.start : span.stop] for data, spans in parts for span in spans) + END
    assert unpacked(rewritten(joined)[0]) == unpacked(joined)
    assert unpacked(output).items() <= unpacked(joined).items()
