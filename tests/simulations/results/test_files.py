import csv
import json

import pytest

from simulations.results.files import cell, write_files
from simulations.results.summary import summarise
from tests.fixtures.traces import entry, simulated


def test_the_files_tell_of_a_backfill_and_its_upgrade(tmp_path):
    jobs = [
        entry("a", 0, 10.5, cpus=2),
        entry("b", 1, 5, cpus=3),
        entry("c", 2, 50, cpus=0.25, user="x,y"),
        entry("wide", 2, cpus=5),
    ]
    run = simulated(jobs, settings={"ranking": "fifo"}, instant=True)
    write_files(tmp_path, run, summarise(run))
    assert (tmp_path / "attempts.csv").read_text().splitlines() == [
        "job,user,attempt,host,submit,start,end,cpus,mem,gpus,backfilled,upgraded_at,outcome,member",
        "a,nobody,1,h,0,0,10.5,2,128,0,false,,finished,0",
        "b,nobody,1,h,1,10.5,15.5,3,128,0,false,,finished,0",
        'c,"x,y",1,h,2,2,52,0.25,128,0,true,10.5,finished,0',
    ]
    assert (tmp_path / "cycles.csv").read_text().splitlines()[:4] == [
        "time,pool,window,considered,placed,backfilled,head,head_placed",
        "0,default,1000,1,1,0,a,true",
        "1,default,1000,1,0,0,b,false",
        "2,default,500,2,1,1,b,false",
    ]
    assert (tmp_path / "unplaceable.csv").read_text().startswith("job,reason\nwide,")
    assert json.loads((tmp_path / "summary.json").read_text())["finished"] == 3


@pytest.mark.parametrize(
    ("text", "read_back"),
    [
        ("plain-1", "plain-1"),
        ('say "hi", twice', 'say "hi", twice'),
        ("-1", "-1"),
        ("=SUM(A1)", "'=SUM(A1)"),
        ("\t@cmd", "' @cmd"),
        ("two\nlines\x1b", "two lines "),
    ],
)
def test_names_stay_plain_text(text, read_back):
    assert next(csv.reader([cell(text)])) == [read_back]
