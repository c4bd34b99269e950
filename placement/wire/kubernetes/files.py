"""How a pod takes its files and gives up its outputs, with only `sh`, `head` and `tar`.

The server runs these scripts through the API server, so no pod needs an address or a token of ours.
Outputs are read in a second container, which is still there when the task's has run out of memory.
"""

from placement.model.resources import Resources
from placement.wire.kubernetes import names
from placement.wire.kubernetes.quantities import write_amounts
from placement.wire.mesos.fields import Json

FOLDER = "/offerpack-files"
MOUNT = {"name": "offerpack-files", "mountPath": FOLDER}
VOLUME = {"name": "offerpack-files", "emptyDir": {"sizeLimit": "1Mi"}}
NOT_FILLED = 3
"""The exit status of a script that finds that the command has not been let start."""

AWAIT_INPUTS = f"""\
until [ -e {FOLDER}/filled ]; do [ -e {FOLDER}/released ] && exit 143; pause; done
"""
NOTE_THE_END = f"""\
trap ': >{FOLDER}/ended' EXIT
"""

IS_FILLED = f"[ -e {FOLDER}/filled ] || exit {NOT_FILLED}"
UNPACK = 'head -c "$1" | tar -xf -'
"""Takes the archive's size, since not every API server can close a command's input."""
START = f": >{FOLDER}/filled"

AWAIT_THE_END = f"""\
{IS_FILLED}
left=$((10 * $1))
until [ -e {FOLDER}/ended ] || [ $left -le 0 ]; do
  sleep 0.1 && left=$((left - 1)) || {{ sleep 1; left=$((left - 10)); }}
done
"""
"""Takes how many seconds to wait at most."""
PACK = """\
mark=$1; shift
for path; do shift; if [ -e "./$path" ] || [ -L "./$path" ]; then set -- "$@" "./$path"; fi; done
if [ $# = 0 ]; then head -c 1024 /dev/zero; else tar -cf - "$@"; fi
echo "$mark $?"; read -r _
"""
"""Takes a mark and the paths. It stays, since a runtime drops what an ended command had unread."""
RELEASE = f': >{FOLDER}/released; read -r keeper <{FOLDER}/keeper && kill -USR1 "$keeper"'

_KEEP = f"""\
trap '' TERM; trap 'exit 0' USR1
echo $$ >{FOLDER}/keeper
until [ -e {FOLDER}/released ]; do sleep 86400 & wait; done
"""
_FROM_THE_TASK = ("image", "imagePullPolicy", "securityContext", "workingDir", "volumeMounts")


def write_keeper(task: Json, size: Resources) -> Json:
    """The second container. It needs no `size`, since it sleeps until the task's has ended."""
    requests = dict(write_amounts(size))
    limits = requests or {"cpu": "1", "memory": "128Mi"}
    return {
        **{field: task[field] for field in _FROM_THE_TASK if field in task},
        "name": names.KEEPER,
        "command": ["/bin/sh", "-c", _KEEP.replace("$", "$$")],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": {"requests": requests or dict.fromkeys(limits, "0"), "limits": limits},
    }
