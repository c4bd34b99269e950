import json
import subprocess
import sys
from pathlib import Path

import pytest

HOSTS = "host,cpus,mem,zone\nbig,8,8G,a\nsmall,2,2G,b\n"
JOBS = "job,cpus,mem,constraints\none,1,1G,\ntwo,4,1G,zone=b\nthree,4,4G,\n"
PLACE = "place --hosts hosts.csv --jobs jobs.csv"


@pytest.fixture
def offerpack(run_in_folder):
    Path("hosts.csv").write_text(HOSTS)
    Path("jobs.csv").write_text(JOBS)
    return run_in_folder


@pytest.fixture(scope="module")
def instances(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("instances")
    script = shared / "baselines" / "instances.py"
    subprocess.run([sys.executable, script, folder], check=True, capture_output=True)
    return folder


def placed(offerpack, instance, fitness):
    """The figures, and the host of each job."""
    files = "--hosts", instance / "hosts.csv", "--jobs", instance / "jobs.csv"
    figures = json.loads(offerpack(f"place --json --out out.csv --fitness {fitness}", *files).out)
    return figures, [line.split(",")[1] for line in Path("out.csv").read_text().splitlines()[1:]]


def test_json_has_the_figures_and_the_file_has_every_job(offerpack):
    figures = json.loads(offerpack(f"{PLACE} --fitness best-fit --json --out out.csv").out)
    assert figures.pop("seconds") > 0
    assert figures == {
        "placed": 2,
        "unplaced": 1,
        "hosts_used": 2,
        "utilization": {"cpus": 0.5, "mem": 0.5, "gpus": 0},
    }
    assert Path("out.csv").read_text() == "job,host\none,small\ntwo,\nthree,big\n"


def test_it_says_why_a_job_was_left(offerpack):
    reason = "no host can take it (1 host: needs zone=b; 1 host: needs 4 cpus, most free is 1 cpu)"
    summary, shares, why = offerpack(f"{PLACE} --fitness best-fit").out.splitlines()
    assert summary.startswith("Placed 2 of 3 jobs on 2 of 2 hosts in ")
    assert (shares, why) == ("They take: cpus 50.0%, mem 50.0%.", f"Job two: {reason}")
    printed = offerpack(f"{PLACE} --fitness best-fit --json --why").out
    assert json.loads(printed)["reasons"] == {"two": reason}


def test_only_a_few_reasons_are_shown_unless_asked_for(offerpack):
    Path("jobs.csv").write_text("job,cpus,mem\n" + "".join(f"j{n},9,1\n" for n in range(8)))
    assert offerpack(PLACE).out.endswith("--why gives the reasons for the other 3.\n")
    assert offerpack(f"{PLACE} --why").out.count("needs 9 cpus") == 8


@pytest.mark.parametrize(
    ("options", "host"),
    [
        ("--set fitness=best-fit", "small"),
        ("--set fitness=spread", "big"),
        ("--set fitness=best-fit --set pools.default.fitness=first-fit", "big"),
        ("--set pools.default.fitness=spread --fitness best-fit", "small"),
    ],
)
def test_the_flag_wins_over_the_pool_and_the_pool_over_the_setting(offerpack, options, host):
    offerpack(f"{PLACE} {options} --out out.csv")
    assert f"one,{host}\n" in Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("place --hosts hosts.csv", "--jobs"),
        ("place --hosts absent.csv --jobs jobs.csv", "absent.csv"),
        ("place --hosts jobs.csv --jobs jobs.csv", "jobs.csv"),
        ("place --hosts - --jobs -", "only one file can come from standard input"),
        (f"{PLACE} --fitness tight", "'tight' is not one of"),
        (f"{PLACE} --set fitnes=spread", "fitnes"),
        (f"{PLACE} --out jobs.csv", "--out jobs.csv: it is one of the input files"),
        (f"{PLACE} --out absent/out.csv", "--out absent/out.csv: No such file"),
    ],
)
def test_bad_input_gets_one_line(offerpack, command, message):
    printed = offerpack(command, status=2)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert Path("jobs.csv").read_text() == JOBS


@pytest.mark.parametrize("name", ["S", "M", "P1", "P2"])
def test_best_fit_makes_the_same_choices_as_the_baseline(offerpack, shared, instances, name):
    command = [sys.executable, shared / "baselines" / "bestfit.py", instances / name, "theirs.csv"]
    theirs = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    ours, _ = placed(offerpack, instances / name, "best-fit")
    assert Path("out.csv").read_text().splitlines() == Path("theirs.csv").read_text().splitlines()
    assert ours["hosts_used"] == theirs["hosts_used"]
    assert ours["utilization"] == pytest.approx(theirs["utilization"], abs=1e-4)


@pytest.mark.parametrize(("name", "share"), [("P1", 0.87), ("P2", 0.97)])
def test_aligned_strands_little_and_does_not_spread(offerpack, instances, name, share):
    figures, ours = placed(offerpack, instances / name, "aligned")
    _, theirs = placed(offerpack, instances / name, "best-fit")
    assert min(figures["utilization"]["cpus"], figures["utilization"]["mem"]) >= share
    half = len(ours) // 2
    assert len(set(ours[:half])) <= len(set(theirs[:half]))


def test_aligned_is_no_worse_than_best_fit_on_a_real_gpu_cluster(offerpack, shared):
    ours, _ = placed(offerpack, shared / "data" / "alibaba-2023", "aligned")
    theirs, _ = placed(offerpack, shared / "data" / "alibaba-2023", "best-fit")
    assert ours["placed"] >= theirs["placed"]
    assert all(ours["utilization"][name] >= share for name, share in theirs["utilization"].items())


def test_parts_of_gpus_go_by_device_and_the_file_names_the_devices(offerpack):
    Path("hosts.csv").write_text("host,cpus,mem,gpus\nh,8,8G,4\n")
    asked = {"a": 0.6, "b": 0.6, "pair": 2, "c": 0.6, "d": 0.4, "none": 0}
    jobs = "".join(f"{name},1,1G,{gpus}\n" for name, gpus in asked.items())
    Path("jobs.csv").write_text(f"job,cpus,mem,gpus\n{jobs}")
    assert "needs 0.6 gpus, most free is 0.4" in offerpack(f"{PLACE} --out out.csv").out
    assert Path("out.csv").read_text().split() == [
        *("job,host,devices", "a,h,0", "b,h,1", "pair,h,2;3"),
        *("c,,", "d,h,0", "none,h,"),
    ]


def test_a_gang_has_a_row_for_each_member(offerpack):
    Path("jobs.csv").write_text("job,cpus,mem,gang\nfits,2,1G,5\ntoo many,0.5,1G,9\n")
    assert offerpack(f"{PLACE} --out out.csv").out.startswith("Placed 1 of 2 jobs on 2 of 2 hosts")
    assert Path("out.csv").read_text().splitlines()[1:] == [
        "fits,small",
        *["fits,big"] * 4,
        "too many,",
    ]


def test_a_pool_with_gpus_is_packed_by_aligned_unless_told_otherwise(offerpack):
    Path("hosts.csv").write_text("host,cpus,mem,gpus\nwith,8,8G,4\nwithout,64,64G,0\n")
    Path("jobs.csv").write_text("job,cpus,mem,gpus\nplain,6,6G,0\ntrain,3,3G,1\n")
    assert offerpack(PLACE).out.startswith("Placed 2 of 2")
    assert offerpack(f"{PLACE} --set fitness=best-fit").out.startswith("Placed 1 of 2")
