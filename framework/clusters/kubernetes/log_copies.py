"""Adds a kubelet's answers to the copy of one log, and says in it where something is missing."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO

from placement.wire.kubernetes.command import FIRST_LINE

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d)) ")
_FIRST_LINE = f"{FIRST_LINE}\n".encode()
_HEAD_BYTES = 64 + len(_FIRST_LINE)
_ROTATED = b"[offerpack: output may be missing here: the kubelet rotated this log unread]\n"
_TOO_LONG = b"\n[offerpack: the rest is missing: one log may use a tenth of kubernetes.max_logs]\n"


@dataclass(slots=True)
class Place:
    """How far a log has been copied. Each reading starts over at the last stamp that was seen."""

    stamp: datetime | None = None
    offset: int = 0
    """Where the first line with that stamp is in the file."""


class Reading:
    """One answer, whose lines have time stamps. A line may be of any length, so none is held."""

    def __init__(self, file: BinaryIO, place: Place, limit: int, *, marked: bool) -> None:
        """`marked` says that the whole log begins with `FIRST_LINE`."""
        self.resumed = False
        """Whether the place to go on from has been found."""
        self._file = file
        self._place = place
        self._limit = limit
        self._marked = marked
        self._head: bytes | None = b""
        """The start of a line, until there is enough to judge it by."""
        self._copying = False

    def feed(self, chunk: bytes) -> None:
        start = 0
        while start < len(chunk):
            end = chunk.find(b"\n", start) + 1 or len(chunk)
            piece, start = chunk[start:end], end
            if self._head is None:
                self._write(piece)
            else:
                self._head += piece
                if piece.endswith(b"\n") or len(self._head) >= _HEAD_BYTES:
                    self.finish()
            if piece.endswith(b"\n"):
                self._head = b""

    def finish(self) -> None:
        """Judge the line that has begun."""
        head, self._head = self._head, None
        if not head:
            return
        # The rest of a long line comes with no stamp, and so do the kubelet's own excuses.
        self._copying = False
        if match := _STAMP.match(head):
            self._begin(datetime.fromisoformat(match[1].decode()), head[match.end() :])

    def _begin(self, stamp: datetime, text: bytes) -> None:
        file, place = self._file, self._place
        if not self.resumed and place.stamp and stamp < place.stamp:
            return
        self._copying = True
        is_first = self._marked and not self.resumed and text == _FIRST_LINE
        if not self.resumed:
            self.resumed = True
            if stamp == place.stamp:
                file.seek(place.offset)
            elif is_first or not (place.stamp or self._marked):
                file.truncate(0)  # What an earlier server copied is about to come again.
            else:
                file.seek(0, os.SEEK_END)
                self._write(_ROTATED)
        if stamp != place.stamp:
            place.stamp, place.offset = stamp, file.tell()
        if not is_first:
            self._write(text)

    def _write(self, data: bytes) -> None:
        room = self._limit - self._file.tell()
        if self._copying and room >= 0:
            self._file.write(data if len(data) <= room else data[:room] + _TOO_LONG)
