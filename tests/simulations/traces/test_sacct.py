"""sacct's output as it comes: cut to its columns, with bars and line breaks, and as JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.resources import Resources
from simulations.traces.jobs import read_jobs
from simulations.traces.trace import TraceJob

NOON = "2024-03-01T12:00:00"


def in_columns(widths, *rows, indent=""):
    """As sacct prints them: padded by bytes, and cut with a `+`."""

    def line(cells):
        fitted = (
            (cell if len(cell) <= width else cell[: width - 1] + b"+").rjust(width)
            for cell, width in zip(map(str.encode, cells), widths.values(), strict=True)
        )
        return indent + b" ".join(fitted).decode() + "\n"

    return "".join(map(line, [widths, ["-" * width for width in widths.values()], *rows]))


def log(rows, indent="", **more):
    """Each row is an id and the further fields, for a job of 2 cpus and ten minutes."""
    widths = {"JobID": 12, **more, "Submit": 19, "Elapsed": 10, "NCPUS": 10}
    return in_columns(widths, *((*row, NOON, "00:10:00", "2") for row in rows), indent=indent)


def sizes(trace):
    return [(row.job.id, row.job.resources.cpus / 1000, row.runtime) for row in trace.jobs]


@pytest.mark.parametrize(("field", "of_a_job"), [("ReqMem", "8G"), ("User", "ann")])
def test_a_cut_id_is_a_steps_where_a_jobs_own_field_is_blank(saved, field, of_a_job):
    rows = [
        ("31234567_100", of_a_job),
        ("31234567_100.batch", ""),
        ("31234567_1000", of_a_job),
        ("31234567_1000.0", ""),
    ]
    trace = read_jobs(saved(log(rows, **{field: 10})))
    assert [row.job.id for row in trace.jobs] == ["31234567_100", "31234567_10+"]
    assert trace.skipped == {"job step": 2}


def test_a_cut_id_that_nothing_explains_is_skipped_with_a_warning(saved):
    trace = read_jobs(saved(log([("31234567_100",), ("31234567_100.0",), ("41234567_1000",)])))
    assert [row.job.id for row in trace.jobs] == ["31234567_100", "41234567_10+"]
    assert trace.skipped == {"its id is cut, and it may be a job step": 1}
    assert "JobID is cut short" in trace.notes[0]


@pytest.mark.parametrize(("width", "gpus"), [(10, 0), (26, 0), (33, 12)])
def test_of_cut_tres_only_whole_items_count(saved, width, gpus):
    tres = "billing=2,cpu=2,gres/gpu=12,mem=100G,node=1"
    trace = read_jobs(saved(log([("7", tres)], ReqTRES=width)))
    assert trace.jobs[0].job.resources == Resources.of(2, gpus=gpus)
    assert trace.notes[0] == (
        "warning: ReqTRES is cut short in 1 row, so gpus and memory may be unknown; "
        "run sacct with -P"
    )


def test_cut_names_get_a_warning_unless_the_uid_tells_them_apart(saved):
    rows = [("1", "student0001", "501"), ("2", "student0002", "502")]
    assert "names are cut" in read_jobs(saved(log([row[:2] for row in rows], User=9))).notes[0]
    trace = read_jobs(saved(log(rows, User=9, UID=6)), with_hosts=True)
    assert (len({row.job.user for row in trace.jobs}), trace.notes) == (2, [])


def test_columns_hold_when_indented_pushed_along_or_padded_by_bytes(saved):
    content = log([("1", "éééé"), ("2", "x"), ("3", "x")], indent="  ", JobName=10)
    first, second, third = content.splitlines(keepends=True)[2:]
    content = content.replace(second, second.replace("  00:10:00", "10-00:00:07"))
    content = content.replace(third, third.replace("  00:10:00", "10-00:01:+"))
    assert len(first) < len(second)
    assert sizes(read_jobs(saved(content))) == [("1", 2, 600), ("2", 2, 864007), ("3", 2, 864060)]


FREE_TEXT = st.text("ab |\n-#", max_size=12)


@settings(max_examples=60)
@given(st.data(), st.permutations(["JobID", "Submit", "Elapsed", "NCPUS", "JobName", "SubmitLine"]))
def test_free_text_never_makes_a_wrong_job_or_loses_one_unsaid(saved, data, fields):
    lines = ["|".join(fields)]
    for number in "123":
        cells = {"JobID": f"{number}_0", "Submit": NOON, "Elapsed": "00:10:00", "NCPUS": number}
        free = st.just("plain") if number == "3" else FREE_TEXT
        lines.append("|".join(cells.get(field) or data.draw(free) for field in fields))
    trace = read_jobs(saved("\n".join(lines)))
    assert set(sizes(trace)) <= {(f"{number}_0", number, 600) for number in (1, 2, 3)}
    assert len(trace.jobs) + sum(trace.skipped.values()) >= 3


@pytest.mark.parametrize(
    "content",
    [
        f"JobID|JobName|Submit|SubmitLine|Elapsed|NCPUS\n1|a|b|{NOON}|ls | wc -l|10:00|2\n",
        f"Constraints|Elapsed|JobID|JobName|NCPUS|Submit\nintel|amd|10:00|1|fit|2|{NOON}\n",
        f"JobID|Submit|SubmitLine|Elapsed|NCPUS\n1|{NOON}|sh -c a|b|c\n\n# d | e\nf|10:00|2\n",
        f"JobID|Submit|Elapsed|NCPUS|SubmitLine\n1|{NOON}|10:00|2|sh -c a\nb | c\n",
        f"JobName|JobID|Submit|Elapsed|NCPUS\n-x|1|{NOON}|10:00|2\n",
    ],
    ids=["bars in two", "bars in the first", "bars and breaks", "a break at the end", "a dash"],
)
def test_a_row_is_put_together_around_its_free_text(saved, content):
    trace = read_jobs(saved(content))
    assert (sizes(trace), trace.skipped) == ([("1", 2, 600)], {})


def test_a_row_that_reads_in_two_ways_is_skipped(saved):
    header = "JobID|Submit|Elapsed|JobName|NCPUS|Comment\n"
    trace = read_jobs(saved(f"{header}1|{NOON}|10:00|a|4|8|b\n2|{NOON}|10:00|a|b|2|c|d\n"))
    assert sizes(trace) == [("2", 2, 600)]
    assert trace.skipped == {"free text hides which field is which": 1}


def number(value, infinite=False):
    return {"set": value is not None, "infinite": infinite, "number": value or 0}


def tres(**counts):
    return [
        {"type": "gres" if name == "gpu" else name, "name": name * (name == "gpu"), "count": count}
        for name, count in counts.items()
    ]


def slurm_job(version, job_id, *, task=None, limit=60, state="COMPLETED", start=1000, **more):
    """The shapes of 21.08, and of 23.11 and later."""
    old = version == "21.08"
    wrap = (lambda value: value) if old else number
    per_cpu = {"memory_per_cpu": number(500), "memory_per_node": number(None)}
    return {
        "allocation_nodes": 2,
        "array": {"job_id": 0 if task is None else 40, "task_id": wrap(task)},
        "job_id": job_id,
        "required": {"CPUs": 4, **({"memory": 2**63 + 500} if old else per_cpu)},
        "state": {"current": state if old else [state]},
        "steps": [{"time": {"elapsed": 5}}],
        "time": {"submission": 900 + job_id, "start": start, "elapsed": 600, "limit": wrap(limit)},
        "user": "ann",
        **more,
    }


@pytest.mark.parametrize("version", ["21.08", "25.05"])
def test_sacct_json_reads_alike_in_every_version(saved, version):
    amounts = {"allocated": tres(cpu=8, mem=64, gpu=2), "requested": tres(cpu=4, mem=32, gpu=2)}
    jobs = [
        slurm_job(version, 1, tres=amounts),
        slurm_job(version, 2, task=0, limit=None),
        slurm_job(version, 3, limit=2**32 - 1, state="FAILED"),
        slurm_job(version, 4, state="CANCELLED", start=0),
        slurm_job(version, 5, state="RUNNING"),
    ]
    parts = [("meta", {"Slurm": {"release": version}}), ("errors", []), ("jobs", jobs)]
    path = saved(json.dumps(dict(parts if version == "21.08" else parts[::-1]), indent=2))
    trace = read_jobs(path)
    assert trace.jobs == [
        TraceJob(Job("1", Resources.of(8, 64, gpus=2), "ann", max_runtime=3600), 0, 600),
        TraceJob(Job("40_0", Resources.of(4, 2000), "ann"), 1, 600),
        TraceJob(Job("3", Resources.of(4, 2000), "ann"), 2, 600),
    ]
    assert trace.skipped == {"never started": 1, "still running": 1}
    assert read_jobs(path, split_to=Resources.of(8), gangs=True).jobs[0].job.gang == 2


def test_spaces_around_a_value_of_sacct_json_are_no_part_of_it(saved):
    document = json.dumps({"jobs": [slurm_job("25.05", 1) | {"user": " ann "}]})
    assert [entry.job.user for entry in read_jobs(saved(document)).jobs] == ["ann"]


def test_sacct_json_may_be_far_larger_than_a_line_but_not_cut_short(saved):
    document = json.dumps({"jobs": [slurm_job("25.05", n, script="x" * 9999) for n in range(300)]})
    assert len(read_jobs(saved(document)).jobs) == 300
    with pytest.raises(InputError, match="line 1: the JSON is cut short"):
        read_jobs(saved(document[:-2]))


def one_job(saved, read=read_jobs, **fields):
    fields = {"JobID": 1, "Submit": NOON, "Elapsed": "10:00", **fields}
    return read(saved("|".join(fields) + "\n" + "|".join(map(str, fields.values()))))


def test_a_job_is_as_large_as_what_it_was_given(saved):
    asked = {"ReqCPUS": 1, "ReqNodes": 1, "ReqTRES": "cpu=1,gres/gpu=1,mem=1G,node=1"}
    trace = one_job(saved, **asked, AllocTRES="cpu=8,gres/gpu=4,mem=8G,node=2")
    assert trace.jobs[0].job.resources == Resources.of(8, 8192, gpus=4)
    assert one_job(saved, **asked).jobs[0].job.resources == Resources.of(1, 1024, gpus=1)


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [
        ({"GRES": "gpu:v100:2"}, 6),
        ({"GRES": "gpu"}, 3),
        ({"GRES": "gres/gpu:2080ti:2,gpu_mem:8000"}, 6),
        ({"ReqGRES": "gpu:6"}, 6),
        ({"ReqGRES": "gpu:3", "AllocGRES": "craynetwork:4,7696487:12"}, 12),
    ],
)
def test_gres_counts_for_each_node_but_slurm_totals_the_other_two(saved, fields, gpus):
    assert one_job(saved, NCPUS=6, NNodes=3, **fields).jobs[0].job.resources.gpus == 1000 * gpus


def test_fields_that_are_not_read_still_tell_where_a_pipeline_ends(saved):
    fields = {"SubmitLine": "a | b | c", "Suspended": "00:00:00", "SystemComment": ""}
    fields |= {"Timelimit": "01:00:00", "UserCPU": "00:00.010", "User": "ann", "WorkDir": "/a"}
    [(job, *_)] = one_job(saved, NCPUS=2, **fields).jobs
    assert job == Job("1", Resources.of(2), "ann", max_runtime=3600)


@pytest.mark.parametrize("delimiter", ["|#", "^|^", "@", ";;"])
def test_any_delimiter_will_do(saved, delimiter):
    rows = ["JobID", "JobName", "Submit", "Elapsed", "NCPUS"], ["1", "a|b", NOON, "10:00", "2"]
    assert sizes(read_jobs(saved("\n".join(map(delimiter.join, rows))))) == [("1", 2, 600)]


def test_the_real_wait_and_the_date_are_kept_even_for_pieces(saved):
    def split(path):
        return read_jobs(path, split_to=Resources.of(2))

    trace = one_job(saved, split, NCPUS=4, NNodes=2, Start="2024-03-01T12:05:00")
    assert [trace.waits[row.job.id] for row in trace.jobs] == [300, 300]
    assert trace.origin == 1709294400
    assert one_job(saved, NCPUS=1).waits == {}


def test_a_bar_in_a_jobs_name_changes_nothing_that_is_read(saved):
    cells = {"JobID": "1", "User": "ann", "Account": "lab", "Partition": "gpu", "Submit": NOON}
    cells |= {"Start": NOON, "Elapsed": "10:00", "Timelimit": "30:00", "AllocTRES": "cpu=2,mem=1G"}
    log = f"JobName|{'|'.join(cells)}\nNAME|{'|'.join(cells.values())}\n"
    plain, barred = (
        read_jobs(saved(log.replace("NAME", name)), partitioned=True).jobs for name in ("a", "a|b")
    )
    assert barred == plain and plain[0].job.team == "lab"
