"""What a script written for Slurm expects to find, as far as only its task can know that."""

import shlex

from framework.api.schemas.fields import ARRAY_INDEX
from placement.model.jobs import Job

MARK = "SLURM_NNODES"
"""The command line gives this variable to a script that has `#SBATCH` lines."""

_VARIABLES = """\
export SLURM_JOB_ID="$OFFERPACK_JOB_ID" SLURM_JOBID="$OFFERPACK_JOB_ID" SLURM_SUBMIT_DIR="$PWD"
export SLURM_NODEID="${OFFERPACK_RANK:-0}" SLURM_PROCID="${OFFERPACK_RANK:-0}" SLURM_LOCALID=0
export SLURMD_NODENAME="$(uname -n)" SLURM_JOB_NODELIST="${OFFERPACK_HOSTS:-$(uname -n)}"
export SLURM_NODELIST="$SLURM_JOB_NODELIST"\
"""

# Every node runs the script, so a step of one task a node is just its command.
_PROGRAMS = {
    "srun": """\
#!/bin/sh
while :; do case $1 in
  --) shift; break;;
  --*=*) shift;;
  -[AcCDeGiJmnNoprtwx]|--ntasks*|--nodes|--nodelist|--cpus-*|--gpus*|--gres|--mem*|--time|--mpi|\\
  --job-name|--jobid|--partition|--output|--error|--export|--*[-_]bind|--distribution) shift 2;;
  -*) shift;;
  *) break;;
esac; done
exec "$@"
""",
    "scontrol": """\
#!/bin/sh
case "$1 $2" in "show hostname"*) echo "${3:-$SLURM_JOB_NODELIST}" | tr , '\\n'; exit;; esac
echo "scontrol: only 'show hostnames' works under offerpack" >&2; exit 1
""",
}


def steps(job: Job, script: str, folder: str) -> list[str]:
    """Lines of shell. `folder` is a word of shell for where the task may write."""
    lines = [_VARIABLES]
    if job.group and ARRAY_INDEX in dict(job.env):
        group_id = shlex.quote(job.group.id)
        lines.append(f'export SLURM_ARRAY_JOB_ID={group_id} SLURM_ARRAY_TASK_ID="${ARRAY_INDEX}"')
    if programs := {name: text for name, text in _PROGRAMS.items() if name in script}:
        lines.append(f'_bin={folder}/.slurm; mkdir -p "$_bin" || exit; export PATH="$_bin:$PATH"')
    for name, text in programs.items():
        lines.append(f'printf %s {shlex.quote(text)} > "$_bin/{name}"; chmod +x "$_bin/{name}"')
    return lines
