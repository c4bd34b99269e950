"""What a task's shell is given to run, and how much of it Mesos can start."""

import json
import shlex

from placement.actions import Task
from placement.model.jobs import Job
from placement.wire.mesos.fields import Json

MAX_COMMAND_BYTES = 120 * 1024
"""Mesos hands its launcher the command, as JSON, in one argument, and Linux allows that 128 KiB.
The rest is left for the variables of the agent, the image and the engine, which travel with it."""

INPUTS_FILE = ".offerpack-inputs.tar"
SECRETS_FILE = ".offerpack-secrets"
"""Each is fetched into the sandbox, and removed before the command starts."""

_BYTES_PER_HOSTNAME = 32
_LONGEST_PORT = 65535
_SURELY_SHORT = 10_000  # Quoting makes at most 7 bytes of a character.

# An executor sends SIGTERM to all of a task's processes, but ends the task as soon as the first one
# has gone, and `sh -c` goes at once. So the first process is this keeper. After a SIGTERM it stays
# while any process is in its group or has its mark. A trap runs only once the command has ended.
_KEEPER = """\
read_stat() {
  read -r stat <$1/stat && set -- ${stat%% *} ${stat##*) } && pid=$1 state=$2 group=$4;
};
is_ours() {
  read_stat $1 && [ $state != Z ] && [ $pid != $$ ] && [ $pid != $our_group ] || return 1;
  [ $group = $our_group ] && return 0;
  while read -r line || [ "$line" ]; do
    case $line in *OFFERPACK_KEEPER=$$:*) return 0;; esac;
  done <$1/environ;
  return 1;
};
linger() {
  read_stat /proc/$$ || return 0;
  our_group=$group waited=;
  for process in /proc/[0-9]*; do
    while is_ours $process; do waited=1; command -p sleep 0.1 || command -p sleep 1; done;
  done;
  [ -z "$waited" ] || linger;
};
trap "linger 2>/dev/null" TERM;
OFFERPACK_KEEPER=$$: /bin/sh -c "$1";
exit
"""
_KEEPER_LINE = " ".join(_KEEPER.split())  # As `ps` shows it.

# Each way ends in an exec, which takes the values out of `ps`. An image may lack `env`, but only
# `env` can set a name such as `a.b`, or one that the shell keeps for itself.
_SET_VARIABLES = """\
command -v env >/dev/null && exec env -- "$@";
while [ "$1" != /bin/sh ]; do command export "$1"; shift; done;
exec "$@"
"""


def task_environment(task: Task) -> dict[str, str]:
    """The job's own variables, and then ours, which it cannot replace."""
    return {
        **dict(task.job.env),
        **dict(task.env),
        "OFFERPACK_JOB_ID": task.job.id,
        "OFFERPACK_TASK_ID": task.id,
        **{f"PORT{index}": str(port) for index, port in enumerate(task.ports)},
    }


def process_environment(task: Task) -> dict[str, str]:
    """For a task that may see all of its host's gpus. We number them as `nvidia-smi` does."""
    variables = task_environment(task)
    if not task.job.resources.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    elif "CUDA_VISIBLE_DEVICES" in dict(task.env):
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return variables


def kept(command: str) -> list[str]:
    """The arguments of a process that runs `command`, and lets it use its grace period."""
    return ["/bin/sh", "-c", _KEEPER_LINE, "offerpack", command]


def write_command(task: Task) -> Json:
    """Mesos's `CommandInfo`. The shell sets the variables itself, once it runs as the job's user.

    Mesos would copy an `environment` into its executor's, which starts as root for an image.
    """
    job = task.job
    variables = [f"{name}={value}" for name, value in process_environment(task).items()]
    return {
        "shell": True,
        "value": f"set -- {shlex.join([*variables, *kept(job.command)])}; {_SET_VARIABLES}",
        "user": job.user,
        "uris": [
            {
                "value": uri.value,
                "executable": uri.executable,
                "extract": uri.extract,
                "cache": uri.cache,
            }
            for uri in job.uris
        ],
    }


def check_size(job: Job) -> str | None:
    """Why Mesos could not start this job, if it is too large."""
    if job.gang == 1 and not (job.env or job.uris) and len(job.command) < _SURELY_SHORT:
        return None
    hosts = ("OFFERPACK_HOSTS", "h" * _BYTES_PER_HOSTNAME * job.gang)
    task = Task(job.id, job, (), (_LONGEST_PORT,) * job.resources.ports, env=(hosts,))
    size = len(json.dumps(write_command(task), ensure_ascii=False).encode(errors="replace"))
    if size <= MAX_COMMAND_BYTES:
        return None
    return (
        f"its command, variables and URIs come to {size:,} bytes once quoted, and a task can "
        f"start with {MAX_COMMAND_BYTES:,}; put the bulk in a file and fetch that"
    )
