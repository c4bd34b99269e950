"""A command that runs beside a task."""

from collections.abc import Iterator
from contextlib import suppress

from websockets import ConnectionClosed
from websockets.sync.client import ClientConnection

from framework.api.schemas.execution import SIZE, Channel
from framework.client.connection import ApiError, UnreachableError

_CHUNK_BYTES = 2**16


class Execution:
    """One thread may write while another reads."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self.status: int | None = None
        """The command's, once `output` has ended."""

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._send(Channel.INPUT, data[start : start + _CHUNK_BYTES])

    def close_input(self) -> None:
        self._send(Channel.INPUT, b"")

    def resize(self, columns: int, rows: int) -> None:
        self._send(Channel.SIZE, SIZE.pack(columns, rows))

    def output(self) -> Iterator[tuple[int, bytes]]:
        """Each piece with 1 or 2, for standard output or error."""
        try:
            while (message := self._socket.recv(decode=False))[0] != Channel.STATUS:
                if message[0] == Channel.FAILURE:
                    raise ApiError(502, message[1:].decode())
                yield message[0], message[1:]
        except ConnectionClosed:
            raise UnreachableError("the connection broke before the command ended") from None
        self.status = message[1]

    def _send(self, channel: Channel, data: bytes) -> None:
        with suppress(ConnectionClosed):  # `output` says why.
            self._socket.send(bytes([channel]) + data)
