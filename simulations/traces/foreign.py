"""Formats that we know but do not read. Naming one helps more than the first fault in it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from placement.errors import InputError
from simulations.traces.sinfo import SINFO_COMMAND
from simulations.traces.text import Text

_FOR_SLURM = "give the output of sacct -P or sacct --json"
_SIGNS = (
    ("a Batsim workload", r'"nb_res"\s*:|"subtime"\s*:', ""),
    ("a SimGrid or Batsim platform", r"<platform\b", ""),
    ("a PBS or Torque accounting log", r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;[A-Za-z];", ""),
    ("the output of PBS's qstat", r'^Job Id: \d|"pbs_version"\s*:|^Job [Ii][Dd] +Name +User', ""),
    ("the output of PBS's pbsnodes", r"^\s+resources_available\.\w+ = ", ""),
    ("an LSF accounting log", r'^"JOB_(?:FINISH|NEW)" "', ""),
    ("the output of LSF's bjobs", r"^JOBID +USER +STAT +QUEUE", ""),
    ("a Grid Engine accounting log", r"^(?:[^:\n]*:){5}\d+:(?:[^:\n]*:){36}|^qname +\S+$", ""),
    ("an HTCondor history", r'^ClusterId = \d|"ClusterId"\s*:', ""),
    ("a Grid Workloads Archive trace", r"^#\s*JobID\s+SubmitTime\s+WaitTime", ""),
    ("the Philly cluster's job log", r'"submitted_time"\s*:[\s\S]*"jobid"|"vc"\s*:\s*"\w+",', ""),
    ("a list of Kubernetes pods or jobs", r'"kind"\s*:\s*"(?:Pod|Job)(?:List)?"', ""),
    ("the output of squeue", r'"job_state"\s*:|^ *JOBID[ |]+PARTITION[ |]+NAME', _FOR_SLURM),
    ("Slurm's list of jobs as NAME=VALUE", r"^JobId=\d+ ", _FOR_SLURM),
    ("the output of sacct --yaml", r"^ +(?:- )?allocation_nodes: ", _FOR_SLURM),
    (
        "a list of Slurm's nodes without CPUS and MEMORY",
        r"^NodeName=\S|^PARTITION[ |]+AVAIL|^NODELIST[ |]+(?!.*CPUS.*MEMORY)",
        f"run {SINFO_COMMAND}",
    ),
    (
        "a table of Alibaba's gpu trace of 2020",
        r"^[0-9a-f]{24},.*,(?:Terminated|Failed|Running|Waiting),|^[0-9a-f]{24},\w+(?:,\d+){3}$"
        r"|^job_name,(?:task_name|inst_id),|^machine,gpu_type,cap_cpu",
        "",
    ),
)


@contextmanager
def naming_foreign_formats(text: Text, otherwise: str) -> Iterator[None]:
    """The signs are looked for only once reading has failed, so they never refuse a good file."""
    try:
        yield
    except InputError:
        for name, sign, remedy in _SIGNS:
            if re.search(sign, text.head[:16384], re.MULTILINE):
                raise InputError(
                    f"{text.name}: it looks like {name}, which offerpack does not read; "
                    f"{remedy or otherwise}"
                ) from None
        raise
