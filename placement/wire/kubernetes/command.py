"""The script that is a container's first process, and runs the job's command."""

from placement.wire.kubernetes.files import AWAIT_INPUTS, NOTE_THE_END

ADDRESSES_FOLDER = "/offerpack"
ADDRESSES_FILE = "addresses"
FIRST_LINE = "offerpack: the log begins"
"""A log that lacks it has lost its start. Our copies leave it out."""

# One pipe for both streams: a pod has one log, and two would interleave in the midst of long lines.
#
# Only the first process is sent SIGTERM, and the container ends with it. So it passes the signal
# on, and stays until all others have gone. It then exits with 143 whatever they did, so that any
# other status is that of a command which was left to finish. Where the template shares the
# process namespace, it keeps to its own group. It gives up after `pauses`, if that is positive.
_PRELUDE = f"""\
exec 2>&1
echo '{FIRST_LINE}'
pause() {{ command -p sleep 0.1 || command -p sleep 1; }}
pauses=-1
stop() {{
  trap '' TERM INT QUIT
  [ $$ = 1 ] || {{ kill -TERM 0; wait; exit 143; }}
  kill -TERM -1
  while [ $((pauses -= 1)) != 0 ] && kill -0 -1; do pause; done
  kill -KILL -1
  exit 143
}} 2>/dev/null
trap stop TERM INT QUIT
"""

# A pod has no address before it starts. The kubelet writes them into this file when all have one.
_MEET = f"""\
until read -r OFFERPACK_HOSTS <{ADDRESSES_FOLDER}/{ADDRESSES_FILE}; [ "$OFFERPACK_HOSTS" ]; do
  pause
done
export OFFERPACK_HOSTS MASTER_ADDR="${{OFFERPACK_HOSTS%%,*}}"
export PET_MASTER_ADDR="$MASTER_ADDR"
"""

# An image has no home for a user that it does not know.
_HOME = """\
[ -w "$HOME" ] || export HOME="$PWD"
"""

# We must `wait`, since no trap runs during a command in the foreground. But one that is started
# with `&` ignores SIGINT and SIGQUIT for good. So it is started in the foreground of a shell that
# is killed at once, and its status comes through a pipe.
_RUN = """\
pipe=/dev/shm/offerpack-$$-$OFFERPACK_TASK_ID
if command -p mkfifo "$pipe" 2>/dev/null; then
  (read -r status <"$pipe"; command -p rm "$pipe"; exit "${status:-137}") &
  { /bin/sh -c '(kill -9 $$; (exec /bin/sh -c "$1" 2>&1 3>&-); echo $? >&3); :' \\
    offerpack "$1" 3>"$pipe"; } 2>/dev/null
else
  /bin/sh -c "$1" &
fi
wait $! 2>/dev/null
"""

STOPPED_STATUSES = (137, 143)
"""Those of a container that was told to stop: after its grace period, and within it."""


def write_command(
    command: str,
    *,
    in_gang: bool,
    names_home: bool = False,
    has_files: bool = False,
    grace: int | None = None,
) -> list[str]:
    """`grace` is for a pod with a keeper, whose own grace period is longer than its task's."""
    script = _PRELUDE + ("" if grace is None else f"pauses={10 * grace + 1}\n{NOTE_THE_END}")
    script += ("" if names_home else _HOME) + (_MEET if in_gang else "")
    script += (AWAIT_INPUTS if has_files else "") + _RUN
    return ["/bin/sh", "-c", literal(script), "offerpack", literal(command)]


def literal(text: str) -> str:
    """The kubelet expands `$(NAME)` in commands and variables, and makes `$` of `$$`."""
    return text.replace("$", "$$")
