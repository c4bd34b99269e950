import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.wire.mesos.recordio import FramingError, RecordDecoder


@given(st.lists(st.binary(max_size=30)), st.integers(1, 40))
def test_records_come_out_whole_wherever_the_stream_is_cut(records, step):
    stream = b"".join(b"%d\n%s" % (len(record), record) for record in records)
    decoder = RecordDecoder()
    pieces = (stream[start : start + step] for start in range(0, len(stream), step))
    assert [record for piece in pieces for record in decoder.feed(piece)] == records


@pytest.mark.parametrize("tail", [b"<html>", b"\n", b"-1\n", b"1 \n", b"101", b"0" * 21])
def test_a_bad_or_huge_length_is_refused_at_once_after_the_good_records(tail):
    records = RecordDecoder(max_record_bytes=100).feed(b"2\nok" + tail)
    assert next(records) == b"ok"
    with pytest.raises(FramingError):
        next(records)
