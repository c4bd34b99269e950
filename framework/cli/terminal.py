"""Makes a job's output safe to show: nothing in it steers the terminal, hides, or outlasts it."""

import codecs
import re
from itertools import islice

from framework.cli.printing import plain

_KEPT = re.compile(r"([\n\t\r]|\x1b\[[0-9;]{0,64}m)")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;]{0,64})?\Z")
_RESET = "\x1b[0m"

_EMPHASES = {1: "bold", 3: "italic", 4: "underline"}
_ENDS = {22: "bold", 23: "italic", 24: "underline"}
# Not black, white or any background, each of which may be the colour behind the text.
_COLOURS = {*range(31, 37), *range(91, 97)}
_ANY_COLOUR = {*range(30, 40), *range(90, 98)}
_EXTENDED = (38, 48, 58)
_CUBE = (0, 95, 135, 175, 215, 255)


class TerminalText:
    """Of one file, given in pieces. Each piece starts and ends in the terminal's own style."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._style: dict[str, str] = {}

    def render(self, data: bytes, *, final: bool = False) -> str:
        text = self._held + self._decoder.decode(data, final)
        unfinished = None if final else _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        pieces, shown = [], ""
        for index, part in enumerate(_KEPT.split(text[:end])):
            if index % 2 and len(part) > 1:
                self._restyle([int(code or 0) for code in part[2:-1].split(";")])
            elif part:
                if (style := ";".join(self._style.values())) != shown:
                    pieces.append(_RESET * bool(shown) + f"\x1b[{style}m" * bool(style))
                    shown = style
                pieces.append(part if index % 2 else plain(part))
        return "".join(pieces) + _RESET * bool(shown)

    def _restyle(self, parameters: list[int]) -> None:
        codes = iter(parameters)
        for code in codes:
            more = []
            if code in _EXTENDED:
                kind = next(codes, 0)
                more = [kind, *islice(codes, 3 if kind == 2 else 1)]
            if code == 0:
                self._style.clear()
            elif code in _EMPHASES:
                self._style[_EMPHASES[code]] = str(code)
            elif code in _ENDS:
                self._style.pop(_ENDS[code], None)
            elif code in _COLOURS or (code == 38 and _stands_out(more)):
                self._style["colour"] = ";".join(map(str, (code, *more)))
            elif code in _ANY_COLOUR:
                self._style.pop("colour", None)


def _stands_out(colour: list[int]) -> bool:
    """Whether it shows both on a dark background and on a light one."""
    match colour:
        case [5, index] if 16 <= index < 232:
            channels = [_CUBE[(index - 16) // step % 6] for step in (36, 6, 1)]
        case [5, index]:
            return index < 16 and 30 + index % 8 in _COLOURS
        case [2, red, green, blue]:
            channels = [red, green, blue]
        case _:
            return False
    return 128 <= max(channels) <= 255 and min(channels) <= 160
