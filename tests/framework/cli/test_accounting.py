import csv
import json

import pytest


def test_accounting_is_the_sum_of_the_attempts_in_every_form(offerpack, operator, alice):
    ids = alice.ended_job("sleep 0.1", cpus=2, mem=512), alice.ended_job("false", cpus=0.5)
    jobs = [operator.job(job_id) for job_id in ids]
    hours = [(job, (it.ended_at - it.started_at) / 3600) for job in jobs for it in job.attempts]
    waits = [job.attempts[0].launched_at - job.submitted_at for job in jobs]

    def accounting(*flags):
        return offerpack("accounting", "--user", alice.name, *flags)

    [row] = json.loads(accounting("--since", "7d", "--json").stdout)
    assert (row["user"], row["jobs"], row["attempts"]) == (alice.name, 2, 2)
    assert row["cpu_hours"] == pytest.approx(sum(job.cpus * each for job, each in hours))
    assert row["mem_gb_hours"] == pytest.approx(sum(job.mem * each for job, each in hours) / 1024)
    assert (row["mean_wait"], row["max_wait"]) == pytest.approx((sum(waits) / 2, max(waits)))
    [by_pool] = csv.DictReader(accounting("--by", "pool", "--csv").stdout.splitlines())
    assert (by_pool["pool"], float(by_pool["cpu_hours"])) == ("default", row["cpu_hours"])
    assert accounting().stdout.splitlines()[1].split()[:4] == [alice.name, "2", "2", "0"]
    assert accounting("--until", "2020-01-01").stderr == "nothing ran in that period\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--since yesterday", "is no age, as in 7d, or date"),
        ("--since 1d --until 2d", "until: it is before since"),
        ("--csv --json", "not both"),
    ],
)
def test_a_bad_period_or_format_is_refused(offerpack, flags, message):
    done = offerpack("accounting", *flags.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
