"""Shows waiting work to the cluster: to its autoscaler, and to the owners of pods."""

import asyncio
import time

from framework.clusters.kubernetes.api import Api
from framework.clusters.kubernetes.engine_link import EngineLink
from framework.clusters.kubernetes.others.scheduler import PodScheduler
from framework.clusters.kubernetes.placeholders import Placeholders
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.wire.kubernetes.template import PodTemplate

_ROUND_SECONDS = 0.5
_REST_PER_SECOND_OF_WORK = 10


class Demand:
    def __init__(
        self,
        api: Api,
        template: PodTemplate,
        owner: str,
        settings: KubernetesSettings,
        engine: EngineLink,
    ) -> None:
        scheduler = next(iter(settings.scheduler_names), "offerpack")
        self.placeholders = Placeholders(api, template, owner, scheduler)
        self._settings = settings
        self._engine = engine

    async def keep_showing(self, others: PodScheduler | None) -> None:
        """Without `autoscale` nothing is wanted, which removes any placeholder that is left."""
        settings, work = self._settings, 0.0
        while self._engine.attached:
            await asyncio.sleep(max(_ROUND_SECONDS, _REST_PER_SECOND_OF_WORK * work))
            view, began = self._engine.view(), time.monotonic()
            wanted = (
                view.lacking_hosts(time.time(), settings.node_startup) if settings.autoscale else []
            )
            if others:
                others.review()
            work = time.monotonic() - began
            submitted = [job for job in wanted if not job.workload]
            await self.placeholders.show(submitted, view.pool_attribute)
            if others:
                await others.publish({job.id for job in wanted})
