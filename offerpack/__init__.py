"""The public names: `Client`, `Executor`, and those of `placement`. None loads numpy until used."""

from typing import TYPE_CHECKING

import placement
from framework import client

if TYPE_CHECKING:
    from framework.client import *  # noqa: F403
    from placement import *  # noqa: F403
    from placement import actions as actions
    from placement import events as events
    from placement import plugins as plugins
    from placement import settings as settings
else:
    from importlib import import_module

    __all__ = [*client.__all__, *placement.__all__, "actions", "events", "plugins", "settings"]

    def __getattr__(name):
        for package in (client, placement):
            if name in package.__all__:
                return getattr(package, name)
        if name in __all__:
            return import_module(f"placement.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
