"""A command in one of a pod's containers, through the API server."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import aiohttp

from framework.clusters.kubernetes.api import Api, ApiError
from placement.wire.mesos.fields import MALFORMED

_CAN_CLOSE = "v5.channel.k8s.io"
_PROTOCOLS = (_CAN_CLOSE, "v4.channel.k8s.io")
_INPUT, _STATUS, _SIZE, _CLOSE = b"\x00", b"\x03", b"\x04", b"\xff"
_CHUNK_BYTES = 2**18


@asynccontextmanager
async def run_in(
    api: Api, pod: str, container: str, command: Sequence[str], *, terminal: bool = False
) -> AsyncIterator["PodProcess"]:
    streams = ("stdin", "stdout", "tty" if terminal else "stderr")
    query = [("container", container), *((stream, "true") for stream in streams)]
    query += [("command", word) for word in command]
    try:
        socket = await api.socket(f"{api.pods}/{pod}/exec", query, _PROTOCOLS)
    except ApiError as error:
        raise ConnectionError(f"cannot run a command in pod {pod}: {error}") from None
    async with socket:
        yield PodProcess(socket)


class PodProcess:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self.status = 0

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            await self._socket.send_bytes(_INPUT + data[start : start + _CHUNK_BYTES])
        if not data and self._socket.protocol == _CAN_CLOSE:
            await self._socket.send_bytes(_CLOSE + _INPUT)

    async def resize(self, columns: int, rows: int) -> None:
        size = json.dumps({"Width": columns, "Height": rows})
        await self._socket.send_bytes(_SIZE + size.encode())

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        async for message in self._socket:
            data = message.data if message.type is aiohttp.WSMsgType.BINARY else b""
            if len(data) > 1 and data[:1] == _STATUS:
                self.status = _exit_status(data[1:])
                return
            if len(data) > 1:
                yield data[0], data[1:]
        raise ConnectionError("the connection to its pod broke")


def _exit_status(text: bytes) -> int:
    try:
        status = json.loads(text)
        if status["status"] == "Success":
            return 0
        if status.get("reason") == "NonZeroExitCode":
            return int(status["details"]["causes"][0]["message"])
        raise ConnectionError(status["message"])
    except MALFORMED:
        raise ConnectionError("the answer is not Kubernetes's JSON") from None
