"""Tells the members of a gang each other's addresses, for which their commands wait."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from framework.clusters.kubernetes.api import Api
from framework.clusters.kubernetes.chores import Chores
from placement.wire.kubernetes.names import ADDRESSES
from placement.wire.kubernetes.pods import TaskPod


@dataclass(slots=True)
class _Meeting:
    pods: set[str] = field(default_factory=set)
    """The uids of those that exist."""
    arrived: dict[int, str] = field(default_factory=dict)
    """Their addresses, by rank."""
    addresses: str = ""
    untold: dict[str, TaskPod] = field(default_factory=dict)
    telling: set[asyncio.Task[None]] = field(default_factory=set)


class Meetings:
    """A member that was told may end before the next is, so any member's copy will do."""

    def __init__(self, api: Api, chores: Chores) -> None:
        self._api = api
        self._chores = chores
        self._meetings: dict[str, _Meeting] = {}

    def note(self, pod: TaskPod) -> None:
        if (member := pod.member) is None:
            return
        meeting = self._meetings.setdefault(member.meeting, _Meeting())
        if pod.uid not in meeting.pods:
            meeting.pods.add(pod.uid)
            meeting.untold[pod.uid] = pod
        meeting.addresses = meeting.addresses or member.addresses
        if member.addresses or pod.ending or pod.deleting:
            meeting.untold.pop(pod.uid, None)
            meeting.arrived.pop(member.rank, None)
        elif member.address:
            meeting.arrived[member.rank] = member.address
        if len(meeting.arrived) == member.size and not meeting.addresses:
            meeting.addresses = ",".join(meeting.arrived[rank] for rank in range(member.size))
        if meeting.addresses:
            self._tell(meeting)

    def forget(self, pod: TaskPod) -> None:
        if pod.member and (meeting := self._meetings.get(pod.member.meeting)):
            meeting.pods.discard(pod.uid)
            if not meeting.pods:
                del self._meetings[pod.member.meeting]

    async def until_told(self, pod: TaskPod) -> None:
        """Until then this pod must stay, for the next server may need its copy."""
        meeting = self._meetings.get(pod.member.meeting) if pod.member else None
        while meeting and meeting.telling:
            await asyncio.wait([next(iter(meeting.telling))])

    def _tell(self, meeting: _Meeting) -> None:
        patch = {"metadata": {"annotations": {ADDRESSES: meeting.addresses}}}
        while meeting.untold:
            _, pod = meeting.untold.popitem()
            call = partial(self._api.patch_pod, pod.name, pod.uid, patch)
            chore = self._chores.start(
                self._chores.keep_trying(f"tell {pod.name} of its gang", call)
            )
            meeting.telling.add(chore)
            chore.add_done_callback(meeting.telling.discard)
