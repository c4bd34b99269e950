"""Puts the routes together behind one gate."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from framework.api.errors import answer_errors
from framework.api.gate import Gate
from framework.api.routes import (
    accounting,
    cluster,
    controls,
    execution,
    files,
    jobs,
    monitoring,
    secrets,
    teams,
    tokens,
    uploads,
)
from framework.api.schemas.fields import Problem
from framework.cook import routes as cook
from framework.dashboard import routes as dashboard
from framework.service.service import Service

_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "The job's owner, and a token."},
}


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI cannot see the gate, so say here that every route needs a token."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = _SCHEMES
        schema["security"] = [{name: []} for name in _SCHEMES]
        return schema


def create_app(service: Service) -> FastAPI:
    app = _App(
        title="offerpack",
        version=version("offerpack"),
        description="Times are seconds since the epoch, durations seconds, and sizes MB.",
        responses={
            "4XX": {"model": Problem, "description": "The request was refused"},
            503: {"model": Problem, "description": "Try again, or try the leader"},
        },
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        # Both pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    app.add_middleware(Gate, service=service)
    answer_errors(app)
    for subject in (
        jobs,
        files,
        uploads,
        execution,
        secrets,
        cluster,
        accounting,
        controls,
        teams,
        tokens,
    ):
        app.include_router(subject.router, prefix="/v1")
    app.include_router(monitoring.router)
    app.include_router(uploads.for_agents)
    app.include_router(cook.router, tags=["cook"])
    app.include_router(dashboard.router, include_in_schema=False)
    return app
