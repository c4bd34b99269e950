"""The messages of `exec`'s WebSocket. Each is binary, and its first byte is its channel."""

import struct
from enum import IntEnum


class Channel(IntEnum):
    INPUT = 0
    """With no data, it closes the command's input."""
    OUTPUT = 1
    ERROR = 2
    STATUS = 3
    """The last: the command's exit status, as one byte."""
    SIZE = 4
    """Of the terminal, as `SIZE` packs it."""
    FAILURE = 5
    """The last: why no status will come, in UTF-8."""


SIZE = struct.Struct("!HH")
"""Columns and rows."""
