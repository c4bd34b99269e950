import json
import os


def test_a_sandbox_is_listed_and_fetched_but_not_its_links(offerpack, alice, tmp_path):
    job = alice.ended_job(
        r"mkdir -p out/deep; printf '\0\377' > out/deep/a; echo b > 'out/b c'; chmod +x out/b*; "
        "ln -s .. out/up; touch empty"
    )
    listed = json.loads(offerpack("files", "--json", job, "out").stdout)
    assert [file["path"] for file in listed] == ["out/b c", "out/deep", "out/up"]
    assert offerpack("files", job).stdout.splitlines()[1].split()[1::3] == ["0", "empty"]

    done = offerpack("fetch", job, "out/", "./out/deep/a", "--to", tmp_path / "some")
    assert (done.returncode, done.stderr.split()[0]) == (0, "out/up")
    assert (tmp_path / "some/out/deep/a").read_bytes() == b"\0\xff"
    assert (tmp_path / "some/a").read_bytes() == b"\0\xff"
    assert os.access(tmp_path / "some/out/b c", os.X_OK)

    offerpack("fetch", job, ".", "--to", tmp_path / "all")
    assert sorted(os.listdir(tmp_path / "all")) == ["empty", "out", "stderr", "stdout"]


def test_folders_that_look_like_their_parents_are_fetched(offerpack, alice, tmp_path):
    command = "mkdir -p out/run/run; echo a >out/run/run/a; touch -t 203001010000 out/run out/run/*"
    done = offerpack("fetch", alice.ended_job(command, outputs=["out"]), "--to", tmp_path)
    assert (done.stderr, (tmp_path / "out/run/run/a").read_text()) == ("", "a\n")


def test_fetching_says_what_is_missing_or_in_the_way(offerpack, alice, tmp_path):
    job = alice.ended_job()
    (tmp_path / "stdout").mkdir()
    for args, message in [
        (["absent"], "the sandbox has no 'absent'"),
        (["../x"], "outside the sandbox"),
        (["/"], "outside the sandbox"),
        (["stdout", "--member=1"], "has no member 1"),
        (["stdout"], f"cannot write {tmp_path}/stdout"),
    ]:
        done = offerpack("fetch", job, "--to", tmp_path, *args)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert os.listdir(tmp_path) == ["stdout"]
