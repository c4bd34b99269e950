"""What a session may ask of the engine. It tells the engine of changes only by events."""

from placement.explain.view import EngineView
from placement.model.jobs import Job


class EngineLink:
    def __init__(self) -> None:
        self.pod_jobs: dict[str, Job] = {}
        """As last told. They outlive a session, so that a kill between two is not missed."""
        self._view: EngineView | None = None

    @property
    def attached(self) -> bool:
        return self._view is not None

    def attach(self, view: EngineView) -> None:
        self._view = view

    def view(self) -> EngineView:
        assert self._view is not None
        return self._view
