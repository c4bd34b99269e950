"""A job's script and working folder, folded into its shell command.

Every kind of cluster runs `sh -c`, so none of them needs to know of either.
"""

import io
import shlex
from pathlib import PurePosixPath

from framework.api.schemas import slurm
from framework.store.annotations import CHDIR, COMMAND
from placement.model.jobs import Job

# The script travels in a variable, which `ps` does not show to the host's other users.
_SCRIPT = "OFFERPACK_SCRIPT"


def wrap(job: Job, script: str | None, chdir: str | None) -> Job:
    if script is None and chdir is None:
        return job
    steps = [f"cd -- {shlex.quote(chdir)} || exit"] if chdir else []
    if script is None:
        steps.append(job.command)
    else:
        path, arguments = first_word(job.command)
        name = shlex.quote(PurePosixPath(path).name)
        path = shlex.quote(path if "/" in path else f"./{path}")
        if slurm.MARK in dict(job.env):
            steps += slurm.steps(job, script, folder='"${_script%/*}"')
        steps = [
            # A container may start in a folder that it cannot write.
            '_script=$PWD; [ -w "$_script" ] || _script=$(mktemp -d) || exit',
            f"_script=$_script/{name}",
            # The upload may have another file of that name.
            *(['[ ! -e "$_script" ] || _script=${_script%/*}/.offerpack-script'] * job.has_files),
            f'printf %s "${_SCRIPT}" > "$_script" || exit; unset {_SCRIPT}',
            *steps,
            # Where the host has the very same file, it may need its neighbours.
            f'cmp -s "$_script" {path} 2>/dev/null && _script={path}',
            f'{_interpreter(script)} "$_script" {arguments}',
        ]
    return job._replace(
        command="\n".join(steps),
        env=job.env if script is None else (*job.env, (_SCRIPT, script)),
        annotations=(
            *job.annotations,
            (COMMAND, job.command),
            *([(CHDIR, chdir)] if chdir else []),
        ),
    )


def unwrap(job: Job) -> dict[str, object]:
    """The fields `command`, `script`, `chdir` and `env`, as they were sent."""
    noted, env = dict(job.annotations), dict(job.env)
    return {
        "command": noted.get(COMMAND, job.command),
        "script": env.pop(_SCRIPT, None) if COMMAND in noted else None,
        "chdir": noted.get(CHDIR),
        "env": env,
    }


def first_word(command: str) -> tuple[str, str]:
    """Without its quotes, and the rest as it was written. Raises `ValueError`."""
    text = io.StringIO(command)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    word = lexer.get_token() or ""
    if PurePosixPath(word).name in ("", ".."):
        raise ValueError("it names no file")
    return word, text.read()


def _interpreter(script: str) -> str:
    """Read as Linux reads it, so that the script also runs from a folder mounted `noexec`."""
    line = script.partition("\n")[0]
    words = line[2:].strip().split(maxsplit=1) if line.startswith("#!") else []
    return shlex.join(words or ["sh"])
