"""JSON that may be many megabytes long, parsed without holding up the event loop."""

import asyncio
import json

_LONG_BYTES = 2**20


async def parse(data: bytes) -> object:
    """Raises `ValueError` or `RecursionError`."""
    text = data.decode(errors="replace")  # A task's own bytes can end up in a status message.
    if len(data) < _LONG_BYTES:
        return json.loads(text)
    # The parser lets other threads run only while it calls back into Python.
    return await asyncio.to_thread(json.loads, text, object_hook=lambda fields: fields)
