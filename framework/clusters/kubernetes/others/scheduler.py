"""Joins the parts that schedule others' pods, for one session."""

from collections.abc import Callable, Set
from functools import partial
from http import HTTPStatus

from framework.clusters.kubernetes.allocator import Allocator
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.engine_link import EngineLink
from framework.clusters.kubernetes.others.binder import Binder
from framework.clusters.kubernetes.others.evictions import Evictions
from framework.clusters.kubernetes.others.intake import Intake, uids_of
from framework.clusters.kubernetes.others.notices import Notices
from framework.clusters.kubernetes.others.survey import Survey
from framework.clusters.kubernetes.others.volumes import Volumes
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.actions import Kill
from placement.events import Event
from placement.model.pods import PodRules
from placement.wire.kubernetes import names
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.others.catalog import Catalog, Kind
from placement.wire.kubernetes.others.disruptions import controller_of, failures_of
from placement.wire.kubernetes.others.gangs import ADMITTED, awaits_admission, gang_of
from placement.wire.kubernetes.others.jobs import names_us
from placement.wire.kubernetes.others.volumes import claim_names
from placement.wire.kubernetes.pods import Holding
from placement.wire.mesos.fields import Json

_VOLCANO = "volcano"


class PodScheduler:
    def __init__(
        self,
        api: Api,
        settings: KubernetesSettings,
        chores: Chores,
        allocator: Allocator,
        engine: EngineLink,
        submitted: PodRules,
        tell: Callable[[Event], None],
    ) -> None:
        self._api = api
        self._names = settings.scheduler_names
        self._chores = chores
        self._view = view = engine.view
        self._catalog = catalog = Catalog()
        self._evictions = Evictions(api, chores, catalog, lambda: self._notices, view)
        self._intake = Intake(catalog, view, engine.pod_jobs, self._evictions.delete)
        self._notices: Notices = Notices(api, self._intake, view)
        self._survey = Survey(catalog, submitted)
        volumes = Volumes(api, catalog, self._survey.nodes, settings.start_timeout)
        self.binder = Binder(api, chores, allocator, self._intake, volumes, self._notices, tell)

    def resume(self, stragglers_until: float) -> None:
        """Once all is listed, take up what the engine knows from earlier sessions."""
        records = self._view().workloads()
        self._intake.resume(records)
        for record in records:
            self.binder.resume(record, self._survey, stragglers_until)

    def set_node(self, name: str, node: Node | None) -> None:
        self._survey.set_node(name, node)
        self.binder.set_node(name, node)

    def note_pod(self, pod: Json, holding: Holding | None, *, deleted: bool) -> Holding | None:
        """Returns what it holds. One that we are to place has no room yet, even if nominated."""
        self._survey.set_pod(pod, deleted=deleted)
        if names_us(pod, self._names):
            pod["metadata"].pop("managedFields", None)
            self._intake.set_pod(pod, deleted=deleted)
            self.binder.note(pod, deleted=deleted)
            if "nodeName" not in pod["spec"]:
                return None
            record = self._view().record(pod["metadata"].get("annotations", {}).get(names.JOB, ""))
            if holding and record and pod["metadata"]["uid"] in uids_of(record.job):
                return holding._replace(ours=True, permanent=False)
        return holding

    def note(self, kind: Kind, item: Json, *, deleted: bool) -> None:
        name, namespace = item["metadata"]["name"], item["metadata"].get("namespace", "")
        item["metadata"].pop("managedFields", None)
        before = self._catalog.get(kind, name, namespace)
        self._catalog.set(kind, item, deleted=deleted)
        reconsider = partial(self._intake.reconsider, namespace)
        match kind:
            case Kind.NAMESPACE:
                self._survey.set_namespace(item, deleted=deleted)
            case Kind.CSI_NODE:
                self._survey.note_volume_limits(name)
            case Kind.JOB if deleted or not before or _terms_of(before) != _terms_of(item):
                reconsider(lambda pod: (controller_of(pod) or {}).get("name") == name)
            case Kind.BUDGET:
                reconsider(lambda _: False)
            case Kind.CLAIM | Kind.VOLUME | Kind.STORAGE_CLASS:
                reconsider(lambda pod: "nodeName" not in pod["spec"] and claim_names(pod))
            case Kind.POD_GROUP | Kind.VOLCANO_GROUP:
                reconsider(lambda pod: gang_of(pod) == (namespace, name, kind))
        # If the name is not ours, Volcano itself may be there, and admission is its business.
        ours = kind is Kind.VOLCANO_GROUP and _VOLCANO in self._names
        if ours and awaits_admission(item) and not deleted:
            admit = partial(self._admit, kind.path_of(item))
            self._chores.start(self._chores.keep_trying(f"admit PodGroup {name}", admit))

    def kill(self, call: Kill) -> None:
        self.binder.kill(call.task_id, partial(self._evictions.stop, call))

    def events(self) -> list[Event]:
        """Ask once the engine has heard all updates, since they decide which jobs still wait."""
        return self._survey.events() + self._intake.events()

    def review(self) -> None:
        self._intake.look_at_jobs()
        self._notices.explain()

    async def publish(self, wanting_nodes: Set[str]) -> None:
        await self._notices.publish(wanting_nodes, self.binder.is_busy)

    async def _admit(self, group: str) -> None:
        """Only newer versions of Volcano keep the status apart."""
        for path in (f"{group}/status", group):
            try:
                await self._api.call("PATCH", path, ADMITTED)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise


def _terms_of(job: Json) -> object:
    """All of a Job that bears on its pods. The rest changes whenever one of them does."""
    return job["metadata"]["uid"], job["spec"], failures_of(job)
