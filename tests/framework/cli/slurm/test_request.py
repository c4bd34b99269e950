"""What `submit` makes of a script that was written for sbatch."""

import pytest

from framework.cli.slurm.request import read_request
from framework.cli.submitting import submit
from placement.errors import InputError


def read(header, *flags, body="true"):
    """`header` has a `;` between its lines."""
    lines = "".join(f"#SBATCH {line}\n" for line in header.split(";"))
    given = submit.make_context("submit", list(flags)).params
    script = f"#!/bin/bash\n{lines}\n{body}\n"
    return read_request("job.sh", script, given, lambda: ["gpu"], lambda: ["vision"])


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("-J 'a b' # why;--job=fit", {"name": "fit"}),
        ("-N2 --ntasks-per-node 2;-c 3;--mem-per-cpu=1G", {"gang": 2, "cpus": 6, "mem": 6144}),
        ("--nodes=2-4 -n 5", {"gang": 2, "gang_unique": True, "cpus": 3}),
        ("-n 8 --tasks-per-node=4", {"gang": 2, "cpus": 4}),
        ("-n 4\xa0--mem=500", {"gang": None, "cpus": 4, "mem": 500}),
        ("--mem=2gb --tmp=1T", {"mem": 2048, "disk": 1024**2}),
        ("--gres=gpu", {"gpus": 1}),
        ("--gres=gpu:a100", {"gpus": 1}),
        ("--gres=gpu:2080ti", {"gpus": 1}),
        ("--gres=gpu:a100:4,scratch:10G", {"gpus": 4}),
        ("-N 2 -G 8 --cpus-per-gpu=2 --mem-per-gpu=1G", {"gpus": 4, "cpus": 8, "mem": 4096}),
        ("-n 2 --gpus-per-task=v100:1", {"gpus": 2}),
        ("-p short,gpu --exclusive -D /data", {"pool": "gpu", "exclusive": True, "chdir": "/data"}),
        ("-d afterok:a:b,afterany:c", {"after": ["a", "b"], "after_any": ["c"]}),
        ("--array=7", {"array": ([7], None)}),
        ("-a 1,4-10:3%2", {"array": ([1, 4, 7, 10], 2)}),
    ],
)
def test_directives_become_flags(header, wanted):
    flags = read(header).flags
    assert {name: flags[name] for name in wanted} == wanted


def test_a_time_is_read_in_each_of_slurms_forms():
    forms = {"90": 5400, "1:30": 90, "1:02:03": 3723, "1-2": 93600, "1-0:30": 88200}
    forms |= {"2-00:00:01": 172801, "0": None, "UNLIMITED": None}
    assert {form: read(f"-t {form}").flags["max_runtime"] for form in forms} == forms


def test_the_values_of_an_export_are_set_though_nothing_is_inherited():
    flags, notes = read("--mem=1 --export=ALL,A=1,HOME")
    assert dict(flags["env"])["A"] == "1"
    assert [note for note in notes if "--export=ALL,HOME is passed over" in note] == notes != []


def test_flags_win_and_the_variables_follow_them():
    header = "-J fit -N 2 -c 4 --mem-per-cpu=100 --gres=gpu:2 --export=A=1,B=2"
    flags = read(header, "--gang=3", "--cpus=2", "--gpus=0", "--name=mine", "--env=B=3").flags
    assert [flags[name] for name in ("gang", "cpus", "mem", "gpus")] == [3, 2, 200, 0]
    wanted = {"SLURM_NNODES": "3", "SLURM_CPUS_PER_TASK": "2", "SLURM_JOB_NAME": "mine"}
    assert dict(flags["env"]).items() >= (wanted | {"A": "1", "B": "3"}).items()


def test_each_directive_that_is_not_followed_is_named():
    header = "--mem=1G --requeue -o out.txt;-p short;--gres=gpu:a100:1;--mem-per-cpu=1"
    request = read(header, body="  #SBATCH -c 2\ndate\n#SBATCH -t 5\n##SBATCH -t 9")
    assert (request.flags["cpus"], request.flags["max_runtime"]) == (1, None)
    assert [note.partition(" is passed over")[0] for note in request.notes] == [
        "job.sh, line 2: --requeue",
        "job.sh, line 2: -o out.txt",
        "job.sh, line 3: -p short",
        "job.sh, line 5: --mem-per-cpu=1",
        "job.sh, line 7: #SBATCH -c 2",
        "job.sh, line 9: #SBATCH -t 5",
        "job.sh: the gpu type a100",
    ]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("--time=1h", "write minutes"),
        ("--mem=1.5G", "whole number"),
        ("--mem=0", "all of a host's memory"),
        ("--nodes", "needs a value"),
        ("-c $CPUS", "whole number"),
        ("\N{EN DASH}nodes=2", "not an option"),
        ("-J 'open", "quotation"),
        ("hetjob", "parts that differ"),
        ("-d singleton", "afterok"),
    ],
)
def test_a_directive_that_cannot_be_obeyed_is_refused_with_its_line(header, cause):
    with pytest.raises(InputError, match=f"job.sh, line 2: .*{cause}"):
        read(header)


def test_srun_may_start_one_task_on_each_node_and_no_other_number():
    for header, body in [("-N 2", "srun a -n 4"), ("-n 4", "srun -n1 a &"), ("-n 4", "# srun a")]:
        assert read(header, body=body).flags["cpus"]
    for header, body in [("-n 4", "srun a"), ("-N 2", "srun -N 1 a"), ("-c 4", "srun \\\n -n 4 a")]:
        with pytest.raises(InputError, match="srun would start"):
            read(header, body=body)


def test_a_script_runs_on_each_node_with_slurms_variables(offerpack, operator, alice, tmp_path):
    script = tmp_path / "fit.sbatch"
    script.write_text(
        "#!/bin/bash\n#SBATCH -N 2 --mem=32 --array=5 --mail-type=END\n"
        'cd "$SLURM_SUBMIT_DIR" && scontrol show hostnames "$SLURM_JOB_NODELIST" | wc -l\n'
        "srun -u --ntasks 2 -c 1 echo $SLURM_JOB_ID $SLURM_NODEID/$SLURM_NNODES "
        "$SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID\n"
    )
    done = offerpack("submit", "--user", alice.name, "--id", alice.name, "--gang-soft", script)
    assert "--mail-type=END is passed over" in done.stderr
    assert "runs on each of its 2 nodes" in done.stderr
    job = done.stdout.strip()
    assert operator.wait([job], timeout=90) == {job: "succeeded"}
    assert operator.read(job, member=1).decode() == f"2\n{job} 1/2 {alice.name} 5\n"
    assert "only `submit`" in offerpack("run", script).stderr


def test_an_account_is_the_team_of_that_name_if_there_is_one():
    assert read("-A vision").flags["team"] == "vision"
    unknown = read("--account=grant42")
    assert unknown.flags["team"] is None
    assert "--account=grant42 is passed over" in unknown.notes[0]
