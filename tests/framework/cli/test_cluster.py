import json


def row_of(printed, start):
    [row] = (line for line in printed.stdout.splitlines() if line.startswith(start))
    return " ".join(row.split())


def test_hosts_and_usage_show_what_is_used_of_the_whole(offerpack, operator, alice):
    offerpack("share", alice.name, "--cpus", 2, "--mem", "1G")
    offerpack("quota", alice.name, "--count", 5)
    alice.running_job(cpus=1.5, mem=512)
    assert " / 4 GB " in row_of(offerpack("hosts"), operator.hosts()[0].name)
    usage = row_of(offerpack("usage"), alice.name)
    assert usage == f"{alice.name} default 1 0 1.5 / 2 512 MB / 1 GB - 0.75 count 5"


def test_queue_shows_the_pool_and_then_its_jobs_in_order(offerpack, alice):
    offerpack("pause")
    try:
        job = alice.job()
        printed, [pool] = offerpack("queue"), json.loads(offerpack("queue", "--json").stdout)
    finally:
        offerpack("resume")
    assert printed.stdout.startswith("pool default (paused): window 1000 of 1000; 1 queued")
    assert row_of(printed, "1 ").startswith(f"1 {job} {alice.name} waiting 0.1 cpus, 32 MB")
    assert (pool["paused"], [one["id"] for one in pool["jobs"]]) == (True, [job])


def test_the_hosts_as_json_are_a_hosts_file(offerpack, tmp_path):
    (file := tmp_path / "hosts.json").write_text(offerpack("hosts", "--json").stdout)
    (jobs := tmp_path / "jobs.csv").write_text("id,cpus,mem\nfits,4,4096\nlarger,5,1\n")
    offerpack("place", "--jobs", jobs, "--hosts", file, "--out", tmp_path / "placed.csv")
    placed = (tmp_path / "placed.csv").read_text()
    assert ("fits,localhost" in placed, "larger,localhost" in placed) == (True, False)
