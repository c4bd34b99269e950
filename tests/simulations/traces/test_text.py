import gzip
import io
import sys
import tracemalloc
from types import SimpleNamespace

import pytest

from placement.errors import InputError
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs
from simulations.traces.offers import read_offer_trace
from simulations.traces.text import open_text

HEADER = b"job,submit,runtime,cpus,mem\n"


def lines(source):
    with open_text(source) as text:
        return list(text.lines())


class Endless:
    def __init__(self, start, filler):
        self.start, self.filler, self.given = start, filler, 0

    def read(self, size):
        self.given += size
        start, self.start = self.start, b""
        return start + self.filler * ((size - len(start)) // len(self.filler))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_any_encoding_and_line_end_gives_the_same_text(saved, encoding, newline):
    assert lines(saved(f"user{newline}zoë€", encoding)) == ["user\n", "zoë€"]


def test_lines_and_letters_survive_the_edges_of_blocks(saved):
    expected = [f"{number}ë€\n" for number in range(90_000)]
    content = "".join(expected).replace("\n", "\r\n").encode()
    assert lines(saved(content)) == lines(saved(gzip.compress(content, 1))) == expected


def test_a_windows_letter_may_come_long_after_the_start(saved):
    assert lines(saved("zoe\n" * 200_000 + "zoë", "cp1252"))[-1] == "zoë"


def test_joined_gzip_files_are_read_to_the_end(saved):
    assert lines(saved(gzip.compress(b"a\n") + gzip.compress(b"b\n") + bytes(8))) == ["a\n", "b\n"]


def test_gzip_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(gzip.compress(b"a\n"))))
    assert lines("-") == ["a\n"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(HEADER)[:-6], "cut short"),
        (gzip.compress(HEADER)[:-8] + bytes(8), "damaged"),
        (b"PK\x03\x04....", "workbook"),
        (gzip.compress(b"a.csv".ljust(257, b"\0") + b"ustar"), "a tar archive"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\x7fELF\x02\x01\x01\x00", "not a text file"),
        ("abc".encode("utf-16")[:-1], "UTF-16, but is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_named(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        lines(saved(content))


def test_missing_file_and_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        lines(tmp_path / "absent")
    with pytest.raises(InputError, match="is a directory"):
        lines(tmp_path)


@pytest.mark.parametrize("read", [read_hosts, lambda path: list(read_offer_trace(path))])
def test_gzip_bomb_is_refused_in_bounded_memory(saved, read):
    bomb = saved(gzip.compress(b'{"a": "') + gzip.compress(b"x" * 2**22) * 250)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="gzip bomb"):
            read(bomb)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"", b"x", "line 1: expected a header"),
        (b"", b"y\n", "line 1: expected a header"),
        (HEADER, b"x", "line 2: the line is longer than 1 MB"),
        (HEADER + b'"', b"x\n", "line 2: a quote is not closed"),
        (HEADER, b"a,0,1,1,1\n", "line 3: job: 'a' is also on line 2"),
        (b"; MaxProcs: 4\n", b"1 ", "line 2: the line is longer than 1 MB"),
        (b'{"job": "', b"x", "line 1: one object is over 1 MB"),
        (b'{"job": ', b"[", "line 1: bad JSON: too deep"),
        (b"[", b" ", "only white space"),
        (HEADER, b"\n", "only white space"),
        (b"", b"\0", "not a text file"),
    ],
)
def test_endless_input_is_refused_early(monkeypatch, start, filler, cause):
    stream = Endless(start, filler)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stream))
    with pytest.raises(InputError, match=cause):
        read_jobs("-")
    assert stream.given < 10 * 2**20
