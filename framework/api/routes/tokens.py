"""Tokens: the operator issues them, and their holders may revoke them."""

from dataclasses import asdict

from fastapi import APIRouter

from framework.api.access import AsOperator, Context, SignedIn
from framework.api.schemas.cluster import Identity, NewToken, TokenInfo
from framework.api.schemas.fields import Id
from framework.api.schemas.requests import TokenSpec
from framework.service.errors import NotFoundError
from framework.service.tokens import Token

router = APIRouter(tags=["tokens"])


@router.get("/whoami")
async def whoami(context: SignedIn) -> Identity:
    return Identity(**asdict(context.caller))


@router.post("/tokens", status_code=201)
async def issue_token(body: TokenSpec, context: AsOperator) -> NewToken:
    token, secret = await context.service.tokens.issue(body.user, body.label)
    context.log_change(f"issued token {token.id} to {token.user}")
    return NewToken(**dict(TokenInfo.model_validate(token, from_attributes=True)), secret=secret)


@router.get("/tokens")
async def tokens(context: SignedIn) -> list[TokenInfo]:
    """The caller's tokens, or everyone's for the operator."""
    return [TokenInfo.model_validate(token, from_attributes=True) for token in _visible(context)]


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(token_id: Id, context: SignedIn) -> None:
    token = next((each for each in _visible(context) if each.id == token_id), None)
    if token is None:
        raise NotFoundError(f"you have no token {token_id}")
    await context.service.tokens.revoke(token_id)
    context.log_change(f"revoked token {token_id} of {token.user}")


def _visible(context: Context) -> list[Token]:
    caller = context.caller
    return context.service.tokens.issued(None if caller.operator else caller.user)
