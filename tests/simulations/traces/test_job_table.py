import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.jobs import Job, Uri
from placement.model.resources import Resources
from simulations.traces.jobs import read_jobs
from simulations.traces.trace import TraceJob

HEADER = "job,submit,runtime,cpus,mem\n"
SEMICOLONS = HEADER.replace(",", ";")
CLEAN = HEADER + "a,0,5400,0.5,4096\nb,90,1200.5,2.125,512\n"
EXPECTED = [
    TraceJob(Job("a", Resources.of(0.5, 4096)), 0, 5400),
    TraceJob(Job("b", Resources.of(2.125, 512)), 90, 1200.5),
]


def dated(first, second):
    return f'{HEADER}a,"{first}",5400,0.5,4096\nb,"{second}",1200.5,2.125,512\n'


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped the German way": SEMICOLONS + "a;0;5.400;0,5;4.096\nb;90;1.200,5;2,125;512",
    "grouped the French way": SEMICOLONS + "a;0;5 400;0,5;4 096\nb;90;1 200,5;2,125;512",
    "grouped the English way": HEADER + 'a,0,"5,400",0.5,"4,096"\nb,90,"1,200.5",2.125,512',
    "title": "Job cpus and mem, March\n,,,,\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "comments": f"# job,cpus,mem\n{CLEAN}# the end\n#c,0,1,1,1\n",
    "header repeated": CLEAN.replace("\nb,", f"\n{HEADER}b,"),
    "row index": ",job,submit,runtime,cpus,mem\n0,a,0,5400,0.5,4096\n1,b,90,1200.5,2.125,512",
    "unsorted": HEADER + "b,90,1200.5,2.125,512\na,0,5400,0.5,4096",
    "other headings": CLEAN.replace(HEADER, "Job ID,Submit Time,RUN-TIME,CPU,Memory (MB)\n"),
    "units": HEADER + "a,0s,01:30:00,500m,4G\nb,1.5m,00:20:00.5,2.125,512Mi",
    "units in headings": "job,submit_ms,runtime,cpus,mem [GB]\n"
    "a,0,5400,.5,4\nb,90000,1200.5,2.125,512M",
    "iso dates": dated("2024-03-01T23:59:00", "2024-03-02 00:00:30"),
    "time zones": dated("2024-03-01T12:00:00Z", "2024-03-01T14:01:30+02:00"),
    "day first": dated("12/03/2024 23:59", "13/03/2024 00:00:30"),
    "month first": dated("3/12/2024 11:59 PM", "3/13/2024 12:00:30 AM"),
    "dotted dates": dated("01.03.2024 23:59", "02.03.2024 00:00:30"),
    "named months": dated("1 Mar 2024 23:59", "March 2, 2024 00:00:30"),
    "json lines": '{"job": "a", "submit": 0, "runtime": "90m", "cpus": 0.5, "mem": "4G"}\n\n'
    '{"MEM": 512, "cpus": "2.125", "runtime": 1200.5, "submit": 90, "job": "b", "user": null}',
    "fenced json": f"```json\n{json.dumps(list(csv.DictReader(io.StringIO(CLEAN))))}\n```\n",
    "json array": json.dumps(list(csv.DictReader(io.StringIO(CLEAN))), indent=1),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, variant):
    trace = read_jobs(saved(VARIANTS[variant]))
    assert (trace.jobs, trace.skipped, trace.notes) == (EXPECTED, {}, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (HEADER, "it has no jobs"),
        ("a,0,1,1,1\n", "line 1: expected a header with job, cpus and mem"),
        ("job,cpus,mem\na,1,1\n", "line 1: no column for submit or runtime"),
        ("Title\n\n" + HEADER + "a,0,1,two,1\n", "line 4: cpus: 'two' is not a number"),
        (HEADER + "a,0,1,-1,1\n", "line 2: cpus: '-1' is negative"),
        (HEADER + "a,0,1,1,-4G\n", "line 2: mem: '-4G' is negative"),
        (HEADER + "a,0,nan,1,1\n", "line 2: runtime: 'nan' is not a number"),
        (HEADER + "a,0,1,1,1e99\n", "line 2: mem: '1e99' is too large"),
        (HEADER + "a,0,1,1,\n", "line 2: mem: the value is missing"),
        (HEADER + "a,0,1:30,1,1\n", "line 2: runtime: '1:30' could be hours or minutes"),
        (HEADER + "a,0,1,0,5,1\n", "line 2: the row has 6 cells, but the header has 5"),
        (HEADER + "a,0,1,1\n", "line 2: the row has 4 cells, but the header has 5"),
        (HEADER + '"a,0,1,1,1\nb,0,1,1,1\n', "line 2: a quote is not closed"),
        (HEADER + "a\x1b[0m,0,1,1,1\n", "line 2: job: 'a\\x1b[0m' has a line break or a control"),
        (CLEAN + "a,0,1,1,1\n", "line 4: job: 'a' is also on line 2"),
        (CLEAN + "Total,90,6600.5,2.625,4608\n", "line 4: this looks like a row of totals"),
        (json.dumps(dict.fromkeys(range(1001))), "line 1: the objects have over 1000 different"),
        ("job,cpus,mem,Mem\na,1,1,1\n", "line 1: the columns 'mem' and 'Mem' both give mem"),
        ("job,cpus,mem,priorty\na,1,1,1\n", "unknown column 'priorty'; did you mean priority?"),
        (SEMICOLONS + "a;0;1;1;4.096\n", "line 2: mem: '4.096' is ambiguous"),
        (dated("01/02/2024", "03/02/2024"), "line 2: submit: '01/02/2024' could have the day or"),
        (dated("2024-02-30", "2024-03-01"), "line 2: submit: '2024-02-30' is not a date"),
        (dated("2024-03-01", "60"), "line 3: submit: '60' is a number of seconds, but the first"),
        (dated("2024-03-01", "2024-03-01T10:00Z"), "line 3: submit: '2024-03-01T10:00Z' is a date"),
        ('{"job": "a"}\n{"job": }\n', "line 2: bad JSON: expecting value"),
        ('[{"job": "a"},\n 3]', "line 2: expected a JSON object"),
        ('[{"job": "a"},\n', "line 2: the JSON array is cut short"),
        ('{"job": "a", "submit": 0, "runtime": 1, "cpus": true, "mem": 1}', "'true' is not a num"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named_with_its_file_line_and_cause(saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=f"^{path}.*{re.escape(message)}"):
        read_jobs(path)


def test_a_fault_far_down_has_the_right_line(saved):
    rows = "".join(f"j{number},0,1,1,1\n" for number in range(9000))
    with pytest.raises(InputError, match="line 9002: job: 'j0' is also on line 2"):
        read_jobs(saved(f"{HEADER}{rows}j0,0,1,1,1"))


def test_rows_with_no_run_time_and_unknown_columns_are_reported(saved):
    trace = read_jobs(
        saved("job,submit,runtime,cpus,mem,notes\na,0,,1,1,x\nb,0,0,1,1,\nc,0,NA,1,1,")
    )
    assert [row.job.id for row in trace.jobs] == ["b"]
    assert (trace.skipped, trace.notes) == ({"no run time": 2}, ["ignored columns: 'notes'"])


def test_day_numbers_are_refused_unless_the_heading_calls_them_seconds(saved):
    content = dated("45352.4166", "45353.5")
    with pytest.raises(InputError, match="day numbers; format the column as dates"):
        read_jobs(saved(content))
    assert read_jobs(saved(content.replace("submit", "submit (s)"))).jobs[1].submit == 45353.5


def test_a_short_limit_is_raised_and_a_missing_one_stays_missing(saved):
    rows = [f"j{index},0,60,1,1,{limit}" for index, limit in enumerate(["10", "2m", "", "inf"])]
    trace = read_jobs(saved("\n".join(["job,submit,runtime,cpus,mem,max_runtime", *rows])))
    assert [row.job.max_runtime for row in trace.jobs] == [60, 120, None, None]


def test_ties_keep_file_order_and_so_do_untimed_jobs(saved):
    path = saved(HEADER + "z,5,1,1,1\ny,0,1,1,1\n#1,5,1,1,1\n")
    assert [row.job.id for row in read_jobs(path).jobs] == ["y", "z", "#1"]
    assert [row.job.id for row in read_jobs(path, timed=False).jobs] == ["z", "y", "#1"]


def test_every_field_of_a_job_can_be_given_in_csv_or_json(saved):
    simple = {
        "job": "a",
        "cpus": 1,
        "mem": 2,
        "disk": "1G",
        "gpus": 1,
        "ports": 2,
        "user": "u",
        "command": 'echo "a, b"\nls',
        "name": "n",
        "priority": -3,
        "pool": "p",
        "image": "i",
        "max_runtime": "1h",
        "max_attempts": 3,
        "free_retries": False,
        "backfill": "no",
        "exclusive": True,
        "group": "g",
        "group_rule": "Balanced",
        "group_attribute": "rack",
        "prefer": "ssd=yes",
        "uris": "file:///a",
        "labels": "team=x",
    }
    as_cells = {
        "scalars": "fpga=2",
        "constraints": "rack in a,b; gen>=3",
        "after": "x,y",
        "env": "A=1;B=c=d",
    }
    as_json = {
        "scalars": {"fpga": 2},
        "constraints": ["rack in a,b", "gen>=3"],
        "after": ["x", "y"],
        "env": {"A": 1, "B": "c=d"},
    }
    table = io.StringIO()
    csv.writer(table).writerows([simple | as_cells, (simple | as_cells).values()])
    hard = Constraint.parse("rack in a,b"), Constraint.parse("gen>=3")
    expected = Job(
        *("a", Resources.of(1, 2, 1024, 1, 2, {"fpga": 2}), "u", 'echo "a, b"\nls', "n", -3, "p"),
        *(3600, 3, False, False, True, (*hard, Constraint.parse("ssd=yes", soft=True))),
        *(Group("g", GroupRule.BALANCED, "rack"), ("x", "y"), (("A", "1"), ("B", "c=d"))),
        *((Uri("file:///a"),), "i", (("team", "x"),)),
    )
    for content in (table.getvalue(), json.dumps(simple | as_json)):
        assert read_jobs(saved(content), timed=False).jobs[0].job == expected


thousandths = st.integers(0, 10**9).map(lambda amount: amount / 1000)
names = st.text(st.characters(categories=["L", "N", "P", "Zs"], max_codepoint=0x9F), min_size=1)


@settings(max_examples=120)
@given(
    rows=st.lists(
        st.tuples(names.map(str.strip).filter(bool), *[thousandths] * 4), min_size=1, max_size=6
    ),
    order=st.permutations(range(6)),
    delimiter=st.sampled_from(",;\t|"),
    grouping=st.sampled_from(["", ","]),
    continental=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_any_dialect_gives_back_what_was_written(
    saved, rows, order, delimiter, grouping, continental, quoting, case
):
    def written(number):
        text = format(number, f"{grouping}.3f").rstrip("0").rstrip(".")
        return text.translate({44: ".", 46: ","}) if continental else text

    rows = [*rows, ("proves the decimal mark", 0.5, 1, 1, 1)]
    table = [[*map(case, ["job", "user", "submit", "runtime", "cpus", "mem"])]]
    table += [[f"j{at}", user, *map(written, numbers)] for at, (user, *numbers) in enumerate(rows)]
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, quoting=quoting)
    writer.writerows([row[at] for at in order] for row in table)
    expected = [
        TraceJob(Job(f"j{at}", Resources.of(cpus, mem), user), submit, runtime)
        for at, (user, submit, runtime, cpus, mem) in enumerate(rows)
    ]
    assert read_jobs(saved(content.getvalue())).jobs == sorted(expected, key=lambda row: row.submit)


def test_gangs_parts_of_a_gpu_and_sweeps_have_columns(saved):
    header = "job,cpus,mem,gpus,gang,gang_unique,gang_same,gang_soft,expected_runtime (min),"
    content = f"{header}after_any,group,group_max_running\na,1,1,0.25,4,yes,rack,yes,2,x;y,g,20\n"
    [row] = read_jobs(saved(content), timed=False).jobs
    assert row.job == Job(
        "a",
        Resources.of(1, 1, gpus=0.25),
        group=Group("g", max_running=20),
        after_any=("x", "y"),
        expected_runtime=120,
        gang=4,
        gang_unique=True,
        gang_same="rack",
        gang_soft=True,
    )
