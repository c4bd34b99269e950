"""The objects that have a say in where a pod may go, besides nodes and other pods."""

from enum import StrEnum

from placement.wire.mesos.fields import Json


class HeldError(Exception):
    """The pod cannot be queued yet. The message says why, as a sentence about "it"."""


class Kind(StrEnum):
    """Each is the path at which all such objects are listed."""

    NAMESPACE = "/api/v1/namespaces"
    JOB = "/apis/batch/v1/jobs"
    BUDGET = "/apis/policy/v1/poddisruptionbudgets"
    CLAIM = "/api/v1/persistentvolumeclaims"
    VOLUME = "/api/v1/persistentvolumes"
    STORAGE_CLASS = "/apis/storage.k8s.io/v1/storageclasses"
    CSI_NODE = "/apis/storage.k8s.io/v1/csinodes"
    POD_GROUP = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"
    VOLCANO_GROUP = "/apis/scheduling.volcano.sh/v1beta1/podgroups"

    @property
    def resource(self) -> str:
        """As kubectl names it: `jobs.batch`."""
        _, _, *group, _, plural = self.split("/")
        return ".".join([plural, *group])

    def path_of(self, item: Json) -> str:
        base, _, plural = self.rpartition("/")
        namespace, name = item["metadata"].get("namespace"), item["metadata"]["name"]
        return f"{base}/namespaces/{namespace}/{plural}/{name}" if namespace else f"{self}/{name}"


CUSTOM_KINDS = (Kind.POD_GROUP, Kind.VOLCANO_GROUP)
"""A cluster may lack these, or gain them later."""


class Catalog:
    def __init__(self) -> None:
        self._items: dict[tuple[Kind, str], dict[str, Json]] = {}

    def set(self, kind: Kind, item: Json, *, deleted: bool = False) -> None:
        metadata = item["metadata"]
        place = kind, metadata.get("namespace", "")
        items = self._items.setdefault(place, {})
        items[metadata["name"]] = item
        if deleted:
            del items[metadata["name"]]
            if not items:
                del self._items[place]

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        return self._items.get((kind, namespace), {}).get(name)

    def all(self, kind: Kind, namespace: str = "") -> list[Json]:
        return [*self._items.get((kind, namespace), {}).values()]
