"""RecordIO, the framing of Mesos's event stream: a length in bytes, a newline, then the data."""

from collections.abc import Iterator

MAX_RECORD_BYTES = 256 * 2**20
"""Several times the offers of 50,000 agents in one event."""

_MAX_LENGTH_DIGITS = 20


class FramingError(ValueError):
    """The stream cannot be read beyond this point."""


class RecordDecoder:
    """Takes bytes cut anywhere, in time linear in their number."""

    def __init__(self, max_record_bytes: int = MAX_RECORD_BYTES) -> None:
        self._max_record_bytes = max_record_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The records that `data` completes. Those before a `FramingError` still come out."""
        self._buffer += data
        return iter(self._next_record, None)

    def _next_record(self) -> bytes | None:
        header, newline, _ = self._buffer[: _MAX_LENGTH_DIGITS + 1].partition(b"\n")
        if not header and not newline:
            return None
        if not header.isdigit() or len(header) > _MAX_LENGTH_DIGITS:
            raise FramingError("the stream is not RecordIO: a record's length was expected")
        if int(header) > self._max_record_bytes:
            raise FramingError(f"a record is over the limit of {self._max_record_bytes} bytes")
        start = len(header) + 1
        end = start + int(header)
        if len(self._buffer) < end:
            return None
        record = bytes(self._buffer[start:end])
        del self._buffer[:end]
        return record
