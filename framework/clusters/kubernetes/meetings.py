"""Tells the members of a gang each other's addresses, for which their commands wait."""

from functools import partial

from framework.clusters.kubernetes.api import Api
from framework.clusters.kubernetes.chores import Chores
from placement.wire.kubernetes.names import ADDRESSES
from placement.wire.kubernetes.pods import Member, TaskPod


class Meetings:
    def __init__(self, api: Api, chores: Chores) -> None:
        self._api = api
        self._chores = chores
        self._arrived: dict[str, dict[int, tuple[TaskPod, Member]]] = {}

    def note(self, pod: TaskPod) -> None:
        member = pod.member
        if member is None:
            return
        arrived = self._arrived.setdefault(member.meeting, {})
        known = member.rank in arrived and arrived[member.rank][0].uid == pod.uid
        if pod.ending or pod.deleting:
            if known:
                del arrived[member.rank]
        elif member.address and not known:
            arrived[member.rank] = pod, member
            if len(arrived) == member.size:
                self._introduce([arrived[rank] for rank in range(member.size)])
        if not arrived:
            del self._arrived[member.meeting]

    def _introduce(self, members: list[tuple[TaskPod, Member]]) -> None:
        addresses = ",".join(member.address for _, member in members)
        patch = {"metadata": {"annotations": {ADDRESSES: addresses}}}
        for pod, member in members:
            if not member.informed:
                call = partial(self._api.patch_pod, pod.name, pod.uid, patch)
                self._chores.start(self._chores.insist(f"tell {pod.name} of its gang", call))
