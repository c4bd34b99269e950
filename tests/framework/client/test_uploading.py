import io
import subprocess

import pytest

from framework.client.uploading import pack
from placement.errors import InputError
from tests.fixtures.archives import unpacked

IGNORED = "*.log\n!keep.log\n/data\nbuild/\n# a comment\ndocs/**/*.tmp\n\\#odd\n"
FILES = """train.py a.log keep.log data/x src/data/x src/build/o src/b.log src/c.log src/secret
    docs/a/b.tmp docs/a/b.md #odd build/keep.log .env"""


def packed(folder):
    pack(folder, archive := io.BytesIO())
    return archive.getvalue()


def files_in(folder):
    return {name for name, content in unpacked(packed(folder)).items() if content is not None}


def seen_by_git(folder):
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    return set(subprocess.check_output(listing, cwd=folder, text=True).split())


@pytest.fixture
def project(tmp_path):
    for name in FILES.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / ".gitignore").write_text(IGNORED)
    (tmp_path / "src/.gitignore").write_text("secret\n!b.log\n")
    (tmp_path / "link").symlink_to("src")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("folder", [".", "src"])
def test_it_sends_what_git_would_add(project, folder, start, line_end):
    (project / ".gitignore").write_text(start + IGNORED, "utf-8", newline=line_end)
    assert files_in(project / folder) == seen_by_git(project / folder)


@pytest.mark.parametrize(
    "lines",
    [
        "data,!src/",
        "src/**,!src/c.log",
        "src/*,!src",
        "docs/**/",
        "/docs,!docs/**",
        "*,!*/,!*.py",
        "**,!src,!src/**",
        "train.py  ,keep.log/,link/,",
    ],
)
def test_a_pattern_decides_only_the_path_that_it_matches_as_in_git(project, lines):
    (project / "docs/index.md").touch()
    (project / ".gitignore").write_text(lines.replace(",", "\n"))
    assert files_in(project) == seen_by_git(project)


def test_a_folder_that_its_repository_ignores_is_sent_when_it_is_named(project):
    assert files_in(project / "build") == {"keep.log"}


def test_only_a_change_to_what_is_sent_changes_the_archive(project):
    before = packed(project)
    (project / "src/new.log").touch()
    (project / ".offerpack").mkdir()
    assert packed(project) == before
    (project / "train.py").write_text("changed!")
    assert packed(project) != before


def test_a_list_that_cannot_be_read_is_not_taken_for_an_empty_one(project):
    (project / ".gitignore").write_text(IGNORED, "utf-16")
    with pytest.raises(InputError, match=r"\.gitignore: it is not in UTF-8"):
        packed(project)
