"""A file or standard input as text, however it was saved, read in bounded pieces."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from placement.errors import InputError

MAX_LINE = 1 << 20
MAX_GZIP_RATIO = 200
"""Real traces shrink 5 to 60 times."""

_RATIO_COUNTS_FROM = 8 << 20
_MAX_BLANK = 1 << 20
_BLOCK = 1 << 18
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\\(\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b".{257}ustar": "a tar archive; unpack it",
    b"PAR1": "a Parquet file; export it as CSV",
}


class Text:
    """Can be read once, by `pieces` or by `lines`. Every line ends in a plain newline."""

    def __init__(self, name: str, pieces: Iterator[str]) -> None:
        self.name = name
        self.head = ""
        """The start of the text, by which its format is told."""
        for piece in pieces:
            self.head += piece
            if len(self.head) >= _BLOCK // 4:
                break
        self.pieces: Iterator[str] = chain([self.head], pieces)

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(map(io.StringIO, self._whole_lines()))

    def error(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def _whole_lines(self) -> Iterator[str]:
        line, unfinished = 1, ""
        for piece in self.pieces:
            finished, newline, unfinished = (unfinished + piece).rpartition("\n")
            yield finished + newline
            line += piece.count("\n")
            if len(unfinished) > MAX_LINE:
                raise self.error(line, f"the line is longer than {MAX_LINE >> 20} MB")
        yield unfinished


@contextmanager
def open_text(source: str | Path) -> Iterator[Text]:
    """Open a path, or standard input for `-`, unpacking gzip and working out the encoding."""
    name = "standard input" if str(source) == "-" else str(source)
    with ExitStack() as stack:
        try:
            file = (
                sys.stdin.buffer if str(source) == "-" else stack.enter_context(open(source, "rb"))
            )
            yield Text(name, _pieces(name, _Counted(file)))
        except OSError as error:
            raise InputError(f"{name}: {(error.strerror or str(error)).lower()}") from None


class _Counted(io.RawIOBase):
    """Knows how much has been read, which a pipe does not."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self.size += len(data)
        return len(data)


def _pieces(name: str, file: _Counted) -> Iterator[str]:
    size = blank = 0
    try:
        text = _decoded(name, io.BufferedReader(file))
        for piece in iter(partial(text.read, _BLOCK), ""):
            size += len(piece)
            blank = blank + len(piece) if piece.isspace() else 0
            if size > max(_RATIO_COUNTS_FROM, MAX_GZIP_RATIO * file.size):
                raise InputError(
                    f"{name}: it unpacks to over {MAX_GZIP_RATIO} times its size, like a gzip "
                    "bomb; if you trust it, unpack it first"
                )
            if blank > _MAX_BLANK:
                raise InputError(f"{name}: over {_MAX_BLANK >> 20} MB on end is only white space")
            if "\0" in piece:
                raise InputError(f"{name}: it is not a text file")
            # Files joined with `cat` have byte order marks in the middle too; DOS ends with ^Z.
            yield piece.replace("\ufeff", "").removesuffix("\x1a")
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{name}: the gzip data is damaged or cut short") from None
    except UnicodeError:
        raise InputError(f"{name}: it starts as {text.encoding.upper()}, but is damaged") from None


def _decoded(name: str, file: io.BufferedReader) -> io.TextIOWrapper:
    data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    start = data.peek(_BLOCK)
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{name}: it is {kind}")
    encoding = json.detect_encoding(start)  # Of any text: UTF-8, 16 or 32, marked or not.
    errors = "offerpack-windows-1252" if encoding.startswith("utf-8") else "strict"
    return io.TextIOWrapper(data, encoding, errors)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 come, nearly always, from a spreadsheet on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("offerpack-windows-1252", _as_windows_1252)
