"""Moments as Kubernetes writes them."""

from datetime import UTC, datetime

from placement.wire.mesos.fields import Json


def created_at(item: Json) -> float:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"]).timestamp()


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
