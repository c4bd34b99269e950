"""This machine's NVIDIA gpus."""

import logging
import os
import subprocess

log = logging.getLogger(__name__)

_LIST = ("nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader")
_TIMEOUT_SECONDS = 30


def find_gpus() -> list[int]:
    """The numbers of those that the server itself may use. It blocks."""
    try:
        listing = subprocess.check_output(_LIST, text=True, timeout=_TIMEOUT_SECONDS)
        rows = (line.split(",") for line in listing.splitlines())
        uuids = {int(number): uuid.strip() for number, uuid in rows}
    except FileNotFoundError:
        return []
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("no gpus are offered unless embedded.gpus is set: nvidia-smi failed: %s", error)
        return []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return sorted(uuids)
    allowed: set[int] = set()
    for name in map(str.strip, visible.split(",")):
        named = [n for n, uuid in uuids.items() if name == str(n) or uuid.startswith(name or "?")]
        if len(named) != 1:
            break  # CUDA too reads no further than the first entry that names no device.
        allowed.update(named)
    return sorted(allowed)
