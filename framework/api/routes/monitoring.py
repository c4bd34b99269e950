"""For load balancers and Prometheus."""

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest

from framework.api.access import SignedIn
from framework.api.metrics import ServiceCollector
from framework.api.schemas.cluster import Health
from framework.service.service import Service

router = APIRouter(tags=["monitoring"])


@router.get("/health", responses={503: {"model": Health}}, openapi_extra={"security": []})
@router.head("/health", include_in_schema=False)
async def health(request: Request, response: Response) -> Health:
    """200 once the server can schedule, and 503 with a reason while it cannot."""
    service: Service = request.app.state.service
    reason, backlog = service.not_ready, service.backlog
    if reason:
        response.status_code = 503
    waited = round(backlog.oldest_seconds, 3)
    return Health(ready=not reason, reason=reason, backlog=backlog.waiting, backlog_seconds=waited)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(context: SignedIn) -> Response:
    text = generate_latest(ServiceCollector(context.service))
    return Response(text, media_type="text/plain; version=0.0.4")
