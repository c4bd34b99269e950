"""Addresses from which an agent fetches what one task starts with."""

from framework.clusters.transfers import Source
from framework.service.folder import new_secret

PREFIX = "/supplies/"


class Links:
    """Each works once, since an agent writes it in its logs."""

    def __init__(self) -> None:
        self.server_url = ""
        self._sources: dict[str, Source] = {}

    def publish(self, source: Source) -> str:
        ticket = new_secret()
        self._sources[ticket] = source
        return f"{self.server_url}{PREFIX}{ticket}"

    def take(self, ticket_or_url: str) -> Source | None:
        return self._sources.pop(ticket_or_url.rpartition("/")[2], None)
