"""SWF, sacct and Cook's trace, and the splitting of their multi-node jobs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources, total
from simulations.traces.jobs import read_jobs
from simulations.traces.splitting import split_jobs
from simulations.traces.trace import TraceJob

SWF = """; MaxNodes: 338 (batch partition)
1 0 5 100 4 99.50 512 8 50 2048 1 7 1 -1 -1 -1 -1 -1
2 9 5 100 4 -1 1024 -1 -1 -1 0 -1 1 -1 -1 -1 -1 -1
2 9 5 10 1 -1 -1 1 60 -1 1 7 1 -1 -1 -1 -1 -1
3 9 5 0 4 -1 -1 4 -1 -1 1 7 1 -1 -1 -1 -1 -1
4 9 5 -1 4 -1 -1 4 -1 -1 1 7 1 -1 -1 -1 -1 -1
5 9 5 10 -1 -1 -1 -1 -1 -1 1 7 1 -1 -1 -1 -1 -1
"""
SACCT = """JobID|JobName|User|Submit|Start|Elapsed|State|NNodes|NCPUS|ReqMem|ReqTRES|Timelimit
8_2|a|b|al|2024-03-01T10:01:00|2024-03-01T10:01:00|10:00|FAILED|1|2|1000Mc||Partition_Limit
7|x|bo|2024-03-01T10:00:00|2024-03-01T10:00:00|1-00:00:00|CANCELLED by 1|2|8|1Gn|gres/gpu:a=2|12:00
7.batch|batch||2024-03-01T10:00:00|2024-03-01T10:00:00|1-00:00:00|CANCELLED|1|4|1Gn||
9|x|al|2024-03-01T10:02:00|2024-03-03T10:00:00|00:00:05|COMPLETED|1|4|2147486648Mn||UNLIMITED
10|x|al|2024-03-01T10:03:00|2024-03-04T10:00:00|00:00:05|COMPLETED|1|1|1Mn|cpu=1,mem=1.50G|01:00:00
11|x|al|2024-03-01T10:04:00|Unknown|00:00:00|PENDING|1|1|1G||01:00:00
12|x|al|2024-03-01T10:04:00|2024-03-01T10:04:00|00:09:00|RUNNING|1|1|1G||01:00:00
"""
COOK = [
    {
        "job/uuid": name,
        "job/user": "u",
        "submit-time-ms": submit,
        "run-time-ms": 1500,
        "job/max-retries": 5,
        "job/max-runtime": limit,
        "status": status,
        "job/resource": [
            {"resource/type": "resource.type/cpus", "resource/amount": 2.0},
            {"resource/type": "resource.type/mem", "resource/amount": 100.0},
        ],
    }
    for name, submit, limit, status in [("a", -855, 60000, "failed"), ("b", 145, 2**63 - 1, None)]
]


def test_swf_follows_the_formats_fallbacks_and_counts_what_it_skips(saved):
    trace = read_jobs(saved(SWF), with_hosts=True)
    assert trace.jobs == [
        TraceJob(Job("1", Resources.of(8, 16), "7", max_runtime=100), 0, 100),
        TraceJob(Job("2", Resources.of(4, 4)), 9, 100),
        TraceJob(Job("2~2", Resources.of(1), "7", max_runtime=60), 9, 10),
    ]
    assert (trace.skipped, trace.hosts) == ({"no run time": 2, "no processors": 1}, [])


@pytest.mark.parametrize(
    ("content", "cpus"), [(SWF, 338), (SWF.partition("\n")[2], 8)], ids=["", "bare"]
)
def test_swf_alone_gets_one_machine_and_no_memory(saved, content, cpus):
    trace = read_jobs(saved(content))
    assert [host.resources for host in trace.hosts] == [Resources.of(cpus)]
    assert not any(row.job.resources.mem for row in trace.jobs)


def test_swf_parts_of_a_run_are_one_job_with_or_without_its_own_line(saved):
    runs = [(1, 100, 1), (1, 60, 2), (1, 40, 3), (2, 30, 2), (2, 20, 4)]
    lines = [f"{job} 0 0 {time} 4 -1 -1 4 -1 -1 {status}{' 1' * 7}\n" for job, time, status in runs]
    trace = read_jobs(saved("".join(lines)))
    assert [(row.job.id, row.runtime) for row in trace.jobs] == [("1", 100), ("2", 50)]
    assert trace.skipped == {"part of a run": 3}


def test_sacct_reads_memory_times_and_states_as_slurm_means_them(saved):
    trace = read_jobs(saved(SACCT))
    assert trace.jobs == [
        TraceJob(Job("7", Resources.of(8, 2048, gpus=2), "bo", max_runtime=86400), 0, 86400),
        TraceJob(Job("8_2", Resources.of(2, 2000), "al"), 60, 600),
        TraceJob(Job("9", Resources.of(4, 12000), "al"), 120, 5),
        TraceJob(Job("10", Resources.of(1, 1536), "al", max_runtime=3600), 180, 5),
    ]
    assert trace.skipped == {"job step": 1, "never started": 1, "still running": 1}
    assert [host.resources for host in trace.hosts] == [Resources.of(10, 12000, gpus=2)]


def test_sacct_reads_alike_with_a_closing_bar_in_columns_or_from_a_spreadsheet(saved):
    rows = [line.split("|") for line in SACCT.replace("a|b", "ab").splitlines()]
    aligned = [" ".join(cell.rjust(22) for cell in row) for row in rows]
    aligned.insert(1, " ".join(["-" * 22] * len(rows[0])))
    quoted = [",".join(f'"{cell}"' for cell in row) for row in rows]
    for content in (SACCT.replace("\n", "|\n"), "\n".join(aligned), "\n".join(quoted)):
        assert read_jobs(saved(content)).jobs == read_jobs(saved(SACCT)).jobs


def test_a_sacct_row_of_totals_is_not_taken_for_a_job(saved):
    header = "JobID|Submit|Elapsed|NCPUS\n"
    trace = read_jobs(saved(f"{header}1|2024-03-01T08:00:00|10:00|4\nTotal||10:00|4\n"))
    assert (len(trace.jobs), trace.skipped) == (1, {"no job id": 1})


def test_cooks_times_are_milliseconds_from_any_origin(saved):
    need = Resources.of(2, 100)
    assert read_jobs(saved(json.dumps(COOK, indent=1))).jobs == [
        TraceJob(Job("a", need, "u", max_runtime=60, max_attempts=5), 0, 1.5, fails=True),
        TraceJob(Job("b", need, "u", max_attempts=5), 1, 1.5),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SWF + "6 9 5 10 1\n", "line 8: an SWF job has 18 fields, but this line has 5"),
        (SWF.replace("5 100 4 99", "5 nan 4 99"), r"line 2: field 4 \(run time\): 'nan' is not"),
        ("; MaxProcs: 4\n" + SWF.splitlines()[4], r"no usable jobs \(no run time: 1\)"),
        (SACCT.replace("1000Mc", "lots"), "line 2: reqmem: 'lots' is not a size"),
        (SACCT.replace("|2|8|", "|2|8.000|"), "line 3: ncpus: '8.000' is ambiguous"),
        (SACCT + "13|x\n", "line 9: the row has 2 fields, not 12"),
        ("JobID|State|AllocCPUS|ExitCode\n1|COMPLETED|1|0:0\n", "Submit and Elapsed.*run sacct"),
        (json.dumps([{**COOK[0], "job/resource": 3}]), "line 1: job/resource: expected a list"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_log_is_refused_with_the_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_jobs(saved(content))


def test_split_follows_sacct_node_counts(saved):
    jobs = [row.job for row in read_jobs(saved(SACCT), split_to=Resources.of(2, 99999)).jobs]
    assert [job.id for job in jobs] == ["7:1", "7:2", "8_2", "9", "10"]
    assert jobs[0].resources == jobs[1].resources == Resources.of(4, 1024, gpus=1)


def test_split_makes_whole_cpus_and_dependants_wait_for_every_piece(saved):
    content = "job,submit,runtime,cpus,mem,after\na,0,1,10,100,\nb,0,1,1,999,a\n"
    jobs = [row.job for row in read_jobs(saved(content), split_to=Resources.of(4, 100)).jobs]
    assert [job.resources for job in jobs[:3]] == [Resources.of(n, 10 * n) for n in (4, 3, 3)]
    assert (jobs[3].id, jobs[3].after) == ("b", ("a:1", "a:2", "a:3"))


def test_gangs_have_as_many_like_members_as_split_makes_pieces(saved):
    content = "job,submit,runtime,cpus,mem,gpus,gang\na,0,1,10,90,4,\nb,0,1,4,9,,\nc,0,1,9,9,,2\n"
    trace = read_jobs(saved(content), split_to=Resources.of(4, 100, gpus=2), gangs=True)
    assert [(row.job.id, row.job.gang, row.job.resources) for row in trace.jobs] == [
        ("a", 3, Resources.of(3.334, 30, gpus=2)),
        ("b", 1, Resources.of(4, 9)),
        ("c", 2, Resources.of(9, 9)),
    ]
    [job, *_] = (row.job for row in read_jobs(saved(SACCT), split_to=NOTHING, gangs=True).jobs)
    assert (job.id, job.gang, job.resources) == ("7", 2, Resources.of(4, 1024, gpus=1))


@given(st.integers(1, 300), st.integers(0, 4000), st.integers(0, 1), st.integers(1, 64))
def test_pieces_fit_the_node_and_add_up_to_the_job(cpus, mem_per_cpu, gpus_per_cpu, node_cpus):
    need = Resources.of(cpus, cpus * mem_per_cpu, gpus=cpus * gpus_per_cpu)
    node = Resources.of(node_cpus, 16000, gpus=8)
    pieces = [row.job.resources for row in split_jobs([TraceJob(Job("a", need), 0, 1)], node, None)]
    assert all(map(node.covers, pieces))
    assert total(pieces) == need


@pytest.mark.parametrize(
    ("name", "kind", "jobs", "skipped"),
    [
        ("google-2011/jobs.csv.gz", "csv", 38247, {}),
        ("swf/KTH-SP2-filtered.swf.gz", "swf", 28481, {}),
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", "swf", 18066, {"no run time": 173}),
        pytest.param("swf/HPC2N-2002-2.2-cln.swf.gz", "swf", 202871, {}, marks=pytest.mark.slow),
        ("sacct/xdmod-phillips.log.gz", "sacct", 4024, {"never started": 239, "no run time": 22}),
        ("sacct/xdmod-job-arrays.log", "sacct", 6, {}),
        ("sacct/slurm2sql-test-data1.csv", "sacct", 2, {"job step": 3}),
        ("cook/example-trace.json", "cook", 119, {}),
    ],
)
def test_every_row_of_a_real_trace_is_used_or_counted(shared, name, kind, jobs, skipped):
    trace = read_jobs(shared / "data" / name)
    assert (trace.format, trace.skipped) == (kind, skipped)
    assert len({row.job.id for row in trace.jobs}) == jobs
    assert all(
        host.resources.covers(row.job.resources) for host in trace.hosts for row in trace.jobs
    )


def test_swf_keeps_the_real_waits_and_the_date(saved):
    rest = "10 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1"
    trace = read_jobs(saved(f"; UnixStartTime: 843480031\n1 0 70 {rest}\n2 5 -1 {rest}\n"))
    assert (trace.waits, trace.origin) == ({"1": 70}, 843480031)
