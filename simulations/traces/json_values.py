"""JSON Lines and JSON arrays as one stream of objects, so that neither is held whole."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from placement.errors import InputError
from simulations.traces.text import Text

JsonObject = dict[str, Any]

_COMMENT = r"(?:#|//|```)[^\n]*\n"
_START = re.compile(rf"(?:\s|{_COMMENT})*+(?:\[\s*(?:[{{\]\[]|\Z)|\{{)")
_GAP = re.compile(rf"(?:[\s,]|{_COMMENT})*+")
_LONGEST_TOKEN = 16
_decode = json.JSONDecoder().raw_decode


def is_json(text: Text) -> bool:
    return _START.match(text.head) is not None


def json_objects(text: Text, max_size: int) -> Iterator[tuple[int, JsonObject]]:
    """Each object at the top level, or in an array there, with the line on which it starts."""
    cursor = _Cursor(text, max_size)
    in_array = False
    while letter := cursor.next_letter():
        if letter == "{":
            yield cursor.line, cursor.take_value()
        elif letter == ("]" if in_array else "["):
            in_array = not in_array
            cursor.move_to(cursor.at + 1)
        else:
            raise text.error(cursor.line, f"expected a JSON object, but found {letter!r}")
    if in_array:
        raise text.error(cursor.line, "the JSON array is cut short")


def json_objects_under(key: str, text: Text, max_size: int) -> Iterator[tuple[int, JsonObject]]:
    """The objects in the array that each object at the top level has under this key."""
    cursor = _Cursor(text, max_size)
    while cursor.next_letter():
        cursor.expect("{")
        while not cursor.passes("}"):
            name = cursor.take_value()
            cursor.expect(":")
            if name != key:
                cursor.take_value()
                continue
            cursor.expect("[")
            while not cursor.passes("]"):
                if cursor.next_letter() != "{":
                    cursor.expect("{")
                yield cursor.line, cursor.take_value()


def rewritten(
    text: Text,
    objects: Iterable[tuple[int, JsonObject]],
    rewrite: Callable[[JsonObject], JsonObject],
) -> Iterator[tuple[int, JsonObject]]:
    for line, entry in objects:
        try:
            row = rewrite(entry)
        except InputError as error:
            raise text.error(line, error) from None
        yield line, row


class _Cursor:
    def __init__(self, text: Text, max_size: int) -> None:
        self._text = text
        self._max_size = max_size
        self._buffer = ""
        self.at = 0
        self.line = 1

    def move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self.at, position)
        self.at = position

    def next_letter(self) -> str:
        """Pass white space, commas and comment lines. Empty at the end of the text."""
        while True:
            if gap := _GAP.match(self._buffer, self.at):
                self.move_to(gap.end())
            letter = self._buffer[self.at : self.at + 1]
            if letter not in ("", "#", "/", "`"):
                return letter
            if not self._read_more():
                return "" if _GAP.fullmatch(f"{self._buffer}\n", self.at) else letter

    def passes(self, letter: str) -> bool:
        """Move past this letter, if it is next."""
        if not (found := self.next_letter()):
            raise self._text.error(self.line, "the JSON is cut short")
        self.move_to(self.at + (found == letter))
        return found == letter

    def expect(self, letter: str) -> None:
        if not self.passes(letter):
            cause = f"bad JSON: expected {letter!r}, but found {self.next_letter()!r}"
            raise self._text.error(self.line, cause)

    def take_value(self) -> Any:
        self.next_letter()
        while True:
            try:
                value, end = _decode(self._buffer, self.at)
            except json.JSONDecodeError as error:
                line = self.line + self._buffer.count("\n", self.at, error.pos)
                near_end = error.pos > len(self._buffer) - _LONGEST_TOKEN
                if (near_end or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                raise self._text.error(line, f"bad JSON: {cause[0].lower()}{cause[1:]}") from None
            except (RecursionError, ValueError):
                raise self._text.error(self.line, "bad JSON: too deep, or a huge number") from None
            self.move_to(end)
            return value

    def _read_more(self) -> bool:
        """Double what is in hand, so that a large object is parsed only a few times."""
        pieces = [self._buffer[self.at :]]
        size = had = len(pieces[0])
        if had > self._max_size:
            raise self._text.error(self.line, f"one object is over {self._max_size >> 20} MB")
        for piece in self._text.pieces:
            pieces.append(piece)
            size += len(piece)
            if size > min(2 * had, self._max_size):
                break
        self._buffer, self.at = "".join(pieces), 0
        return size > had
