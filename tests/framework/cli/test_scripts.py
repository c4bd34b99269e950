import shutil
import sys

import pytest

from framework.cli.scripts import read_script
from placement.errors import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(offerpack, alice):
    return lambda *args: offerpack("run", "--user", alice.name, *args)


def test_a_script_is_sent_as_it_was_when_submitted(offerpack, operator, alice, tmp_path):
    text = "echo \"$1|$2\" 'it'\\''s' é ${OFFERPACK_SCRIPT-}; basename \"$0\"\n"
    (tmp_path / "my job.sh").write_text(text)
    gate = alice.waiting_job()
    flags = ("--user", alice.name, "--after-any", gate, "--chdir", ".")
    job = offerpack("submit", *flags, "./my job.sh", "a b", "$c").stdout.strip()
    (tmp_path / "my job.sh").write_text("echo changed")
    operator.kill([gate])
    assert operator.wait([job], timeout=90) == {job: "succeeded"}
    assert operator.read(job).decode() == "a b|$c it's é\nmy job.sh\n"
    shown = operator.job(job)
    assert (shown.command, shown.script, shown.env) == ("'./my job.sh' 'a b' '$c'", text, {})


def test_a_script_runs_under_its_own_interpreter_and_finds_neighbours_if_it_is_there(run, tmp_path):
    (tmp_path / "helper.py").write_text("STATUS = 5")
    (tmp_path / "job.py").write_text(f"#!{sys.executable} -B\nimport helper\nexit(helper.STATUS)")
    assert "No module named 'helper'" in run("job.py").stderr
    assert run(tmp_path / "job.py").returncode == 5


def test_a_command_does_not_run_if_its_folder_is_missing(run, tmp_path):
    assert run("--chdir", ".", "pwd").stdout == f"{tmp_path}\n"
    done = run("--chdir", "absent", "echo a; echo b")
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert f"{tmp_path}/absent" in done.stderr


def test_programs_and_other_files_are_not_taken_for_scripts(tmp_path):
    (tmp_path / "true").write_text("#!/bin/sh\nfalse")
    (tmp_path / "notes").write_text("words")
    for word in ("true", "notes", "absent.sh", "echo a", shutil.which("zcat"), sys.executable):
        assert read_script(word) is None, word
    assert read_script("./true")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"#" * 100_001, "at most 100,000"), (b"\xff", "UTF-8"), (b"#!/bin/sh\r\nls\r\n", "Windows")],
    ids=["large", "binary", "crlf"],
)
def test_a_script_that_cannot_be_sent_is_refused(tmp_path, content, cause):
    (tmp_path / "job.sh").write_bytes(content)
    with pytest.raises(InputError, match=rf"job\.sh: .*{cause}"):
        read_script("job.sh")
