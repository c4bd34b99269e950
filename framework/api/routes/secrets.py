"""Secrets, whose values go in and never come out."""

from fastapi import APIRouter

from framework.api.access import Owner, SignedIn
from framework.api.schemas.fields import VariableName
from framework.api.schemas.secrets import SecretInfo, SecretSpec

router = APIRouter(tags=["secrets"])


@router.get("/secrets")
async def list_secrets(owner: Owner, context: SignedIn) -> list[SecretInfo]:
    names = await context.service.secrets.names(owner)
    return [SecretInfo(name=name, set_at=set_at) for name, set_at in names.items()]


@router.put("/secrets/{name}", status_code=204)
async def set_secret(name: VariableName, body: SecretSpec, owner: Owner, context: SignedIn) -> None:
    """Attempts that start from now on get this value."""
    await context.service.secrets.set(owner, name, body.value)
    context.log_change(f"set secret {name} of {owner}")


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(name: VariableName, owner: Owner, context: SignedIn) -> None:
    await context.service.secrets.delete(owner, name)
    context.log_change(f"deleted secret {name} of {owner}")
