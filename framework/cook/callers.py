"""What Cook's routes take from a request's headers."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Header, Request

from framework.api.access import Context, SignedIn
from framework.api.credentials import acting_as
from framework.api.schemas.fields import PoolName, UserName
from framework.cook.replies import Describer


async def _impersonating(
    context: SignedIn, x_cook_impersonate: Annotated[UserName | None, Header()] = None
) -> Context:
    return replace(context, caller=acting_as(context.caller, x_cook_impersonate or ""))


CookUser = Annotated[Context, Depends(_impersonating)]


async def _describer(context: CookUser, request: Request) -> Describer:
    # `cs` asks for files in plain HTTP whatever the URL says, and would send the token with it.
    # Under TLS, it is given no address to send it to.
    plain = request.url.scheme == "http"
    return Describer(context, f"http://{request.url.netloc}" if plain else "")


Describing = Annotated[Describer, Depends(_describer)]


async def _pool(
    pool: PoolName | None = None, x_cook_pool: Annotated[PoolName | None, Header()] = None
) -> str | None:
    return pool or x_cook_pool


AskedPool = Annotated[str | None, Depends(_pool)]
