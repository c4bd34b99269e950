"""A file or standard input as text, however it was saved, read in bounded pieces."""

import codecs
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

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
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"PAR1": "a Parquet file; export it as CSV",
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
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
            blocks = iter(partial(file.read, _BLOCK), b"")
            yield Text(name, _decode(name, _unpack(name, blocks)))
        except OSError as error:
            raise InputError(f"{name}: {(error.strerror or str(error)).lower()}") from None


def _unpack(name: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    return _gunzip(name, blocks) if first.startswith(_GZIP) else blocks


def _gunzip(name: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The gzip module would do, but it cannot say how much input it has used."""
    packed = unpacked = 0
    member = zlib.decompressobj(wbits=31)
    for block in blocks:
        packed += len(block)
        while block:
            if member.eof:
                if not (block := block.lstrip(b"\0")):
                    break
                member = zlib.decompressobj(wbits=31)
            try:
                data = member.decompress(block, _BLOCK)
            except zlib.error:
                raise InputError(f"{name}: the gzip data is damaged") from None
            block = member.unused_data if member.eof else member.unconsumed_tail
            unpacked += len(data)
            if unpacked > max(_RATIO_COUNTS_FROM, MAX_GZIP_RATIO * (packed - len(block))):
                raise InputError(
                    f"{name}: it unpacks to over {MAX_GZIP_RATIO} times its size, like a gzip "
                    "bomb; if you trust it, unpack it first"
                )
            yield data
    if not member.eof:
        raise InputError(f"{name}: the gzip data is cut short")


def _decode(name: str, blocks: Iterator[bytes]) -> Iterator[str]:
    first = next(filter(None, blocks), b"")
    for magic, kind in _NOT_TEXT.items():
        if first.startswith(magic):
            raise InputError(f"{name}: it is {kind}")
    encoding = _encoding(first)
    errors = "offerpack-windows-1252" if encoding == "utf-8" else "strict"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    blank = 0
    try:
        for block in chain([first], filter(None, blocks), [b""]):
            piece = decoder.decode(block, final=not block)
            if "\0" in piece:
                raise InputError(f"{name}: it is not a text file")
            blank = blank + len(piece) if piece.isspace() else 0
            if blank > _MAX_BLANK:
                raise InputError(f"{name}: over {_MAX_BLANK >> 20} MB on end is only white space")
            # Files joined with `cat` have byte order marks in the middle too; DOS ends with ^Z.
            yield piece.replace("\ufeff", "").removesuffix("\x1a")
    except UnicodeError:
        raise InputError(f"{name}: it starts as {encoding.upper()}, but is damaged") from None


def _encoding(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in start[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 come, nearly always, from a spreadsheet on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("offerpack-windows-1252", _as_windows_1252)
