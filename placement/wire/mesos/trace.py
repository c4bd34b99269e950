"""The events that concern supply, written back as Mesos's own for an offer trace."""

import math

from placement.events import (
    AgentLost,
    Event,
    InverseOfferReceived,
    OfferRescinded,
    OffersReceived,
    Subscribed,
)
from placement.model.offers import Offer
from placement.wire.mesos.fields import NANOSECONDS, Json
from placement.wire.mesos.resources import write_parts


def write_event(event: Event, framework_id: str) -> Json | None:
    """None for any other event, so that nothing about users or their tasks gets into a trace."""
    ours = {"framework_id": {"value": framework_id}}
    match event:
        case Subscribed():
            return _event("SUBSCRIBED", {"framework_id": {"value": event.framework_id}})
        case OffersReceived():
            return _event("OFFERS", {"offers": [_offer(offer) | ours for offer in event.offers]})
        case OfferRescinded():
            return _event("RESCIND", {"offer_id": {"value": event.offer_id}})
        case InverseOfferReceived():
            offer = {"id": {"value": event.offer_id}, "agent_id": {"value": event.agent_id}}
            return _event("INVERSE_OFFERS", {"inverse_offers": [offer | ours | _window(event)]})
        case AgentLost():
            return _event("FAILURE", {"agent_id": {"value": event.agent_id}})
    return None


def _event(kind: str, body: Json) -> Json:
    return {"type": kind, kind.lower(): body}


def _offer(offer: Offer) -> Json:
    return {
        "id": {"value": offer.id},
        "agent_id": {"value": offer.agent_id},
        "hostname": offer.hostname,
        "allocation_info": {"role": offer.role},
        "resources": write_parts(offer.parts, offer.role),
        "attributes": [
            {"name": name, "type": "TEXT", "text": {"value": value}}
            for name, value in offer.attributes
        ],
        **_window(offer),
    }


def _window(offer: Offer | InverseOfferReceived) -> Json:
    times = {
        "start": offer.unavailable_at,
        "duration": offer.unavailable_until - offer.unavailable_at,
    }
    window = {
        name: {"nanoseconds": round(seconds * NANOSECONDS)}
        for name, seconds in times.items()
        if math.isfinite(seconds)
    }
    return {"unavailability": window} if window else {}
