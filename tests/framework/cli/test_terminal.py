import random
import re

import pytest

from framework.cli.terminal import TerminalText


def shown(*pieces):
    text = TerminalText()
    rendered = [text.render(piece.encode()) for piece in pieces]
    return "".join([*rendered, text.render(b"", final=True)]).replace("\x1b[", "<")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("\x1b[1;31mred\x1b[0m plain\n", "<1;31mred<0m plain\n"),
        ("\x1b[32mnever reset", "<32mnever reset<0m"),
        ("\x1b[38;5;196ma\x1b[39mb", "<38;5;196ma<0mb"),
        ("\x1b[38;2;200;8;8ma", "<38;2;200;8;8ma<0m"),
        ("\x1b[8mconcealed", "concealed"),
        ("\x1b[31;008mconcealed", "<31mconcealed<0m"),
        ("\x1b[31;41mred on red", "<31mred on red<0m"),
        ("\x1b[31m\x1b[30mblack\x1b[97mwhite\x1b[2;7;5mfaint", "blackwhitefaint"),
        ("\x1b[38;5;16ma\x1b[38;5;255mb\x1b[38;2;0;0;0mc\x1b[48;5;31md", "abcd"),
        ("\x1b[2J\x1b]0;title\x07\x9b8m\x0e\b", r"\x1b[2J\x1b]0;title\x07\x9b8m\x0e\x08"),
        ("cut short\x1b[3", r"cut short\x1b[3"),
    ],
)
def test_only_colours_that_show_get_through_and_none_outlasts_the_text(written, expected):
    assert shown(written) == expected


def test_a_colour_goes_on_in_the_next_piece_even_if_its_escape_was_cut():
    assert shown("a\x1b[3", "1mb", "c\x1b[m") == "a<31mb<0m<31mc<0m"


def test_no_piece_of_any_output_leaves_the_terminal_changed():
    rng, text = random.Random(1), TerminalText()
    words = [b"\x1b[", b"\x1b", b"m", b";", b"x", b"\n", b"\xc2", b"\x9b", b"8", b"31", b"38;5;"]
    pieces = [text.render(b"".join(rng.choices(words, k=12))) for _ in range(3000)]
    escapes = [re.findall(r"\x1b\[([\d;]*)m", piece) for piece in pieces]
    assert sum(map(bool, escapes)) > 100
    for piece, found in zip(pieces, escapes, strict=True):
        assert found[-1:] in ([], ["0"])
        assert "8" not in re.sub(r"38;5;\d+", "", ";".join(found)).split(";")
        assert re.sub(r"\x1b\[[\d;]*m|\n", "", piece).isprintable()
