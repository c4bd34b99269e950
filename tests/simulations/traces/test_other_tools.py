"""Public gpu traces, and the formats that are only named."""

import pytest

from placement.errors import InputError
from placement.model.resources import Resources
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs


def test_a_gpu_trace_needs_no_memory_and_may_count_nodes(saved):
    header = "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,duration,queue,gpu_time\n"
    path = saved(f"{header}1,ann,v,16,64,2,COMPLETED,2020-05-01 00:00:00,600,10,9600\n")
    trace = read_jobs(path)
    assert trace.jobs[0].job.resources == Resources.of(64, gpus=16)
    assert trace.notes[0] == "no column for mem: memory is ignored"
    [row] = read_jobs(path, split_to=Resources.of(64, gpus=16), gangs=True).jobs
    assert (row.job.gang, row.job.resources) == (2, Resources.of(32, gpus=8))


def test_a_trace_of_gpus_alone_gets_a_cpu_for_each_job(saved):
    content = "job_id,num_gpu,submit_time,iterations,model_name,duration\n0,4,0,606,vgg19,164\n"
    assert read_jobs(saved(content)).jobs[0].job.resources == Resources.of(1, gpus=4)


def test_gpus_under_an_unknown_heading_are_pointed_out(saved):
    trace = read_jobs(saved("job,cpus,mem,plan_gpu\na,1,1,50\n"), timed=False)
    assert trace.notes[0] == "warning: no job has gpus; if 'plan_gpu' counts them, name it gpus"


def test_alibabas_pods_and_nodes_are_read_as_published(saved):
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,"
    header += "creation_time,deletion_time,scheduled_time\n"
    trace = read_jobs(saved(f"{header}a,1500,64,1,460,T4|A10,5,99,9\nb,8000,9,8,1000,,6,99,\n"))
    [(job, submit, runtime, _)] = trace.jobs
    assert (job.resources, submit, runtime) == (Resources.of(1.5, 64, gpus=0.46), 5, 90)
    assert ([*map(str, job.constraints)], trace.skipped) == (
        ["model in T4,A10"],
        {"no run time": 1},
    )
    [host] = read_hosts(saved("sn,cpu_milli,memory_mib,gpu,model\nn,64000,512,2,T4\n"))
    assert (host.resources, host.values("model")) == (Resources.of(64, 512, gpus=2), ("T4",))


def test_alibabas_instances_of_2025_count_memory_in_gigabytes(saved):
    header = "instance_sn,role,app_name,cpu_request,gpu_request,memory_request,"
    header += "creation_time,scheduled_time,deletion_time\n"
    trace = read_jobs(saved(f"{header}i1,HN,a,8,1,40.0,5.0,9.0,99.0\ni2,CN,a,8,0,1.0,,,7.0\n"))
    [(job, submit, runtime, _)] = trace.jobs
    assert (job[:3], submit, runtime) == (("i1", Resources.of(8, 40960, gpus=1), "a"), 5, 90)
    assert trace.skipped == {"no run time": 1}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("Batsim", '{"nb_res": 4, "jobs": [{"id": 1, "subtime": 0, "res": 2}], "profiles": {}}'),
        ("Batsim", '{"jobs": [{"id": 1, "subtime": 0, "res": 2}], "nb_res": 4}'),
        ("PBS", "03/01/2024 09:00:00;E;12.server;user=ann ctime=1709283600\n"),
        ("PBS", "Job Id: 12.server\n    Job_Name = a\n"),
        ("LSF", '"JOB_FINISH" "10.1" 1709283600 12 501 33554450 1\n'),
        ("Grid Engine", "all.q:node:staff:ann:a:12:sge" + ":0" * 38 + "\n"),
        ("2020", "0123456789abcdef01234567,worker,1.0,Terminated,9.0,20.0,600.0,2.5,50.0,T4\n"),
        ("HTCondor", "ClusterId = 12\nProcId = 0\n"),
        ("squeue", '{"jobs": [{"job_id": 1, "job_state": ["RUNNING"]}]}'),
        ("squeue", "  JOBID PARTITION NAME USER ST TIME\n  1 debug a ann R 0:10\n"),
    ],
)
def test_a_format_that_is_not_read_is_named(saved, name, content):
    with pytest.raises(InputError, match=f"it looks like .*{name}.*does not read; (write|give)"):
        read_jobs(saved(content))
