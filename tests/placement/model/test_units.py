import pytest

from placement.errors import InputError
from placement.model.units import format_amount, format_duration, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "megabytes"),
    {"512": 512, "4G": 4096, "512Mi": 512, "62.50G": 64000, "2 GiB": 2048, "1t": 2**20}.items(),
)
def test_sizes_are_megabytes_in_powers_of_1024(text, megabytes):
    assert parse_size(text) == megabytes


@pytest.mark.parametrize(
    "text",
    [
        "5400",
        "90m",
        "90 min",
        "1.5h",
        "1h30m",
        "1 hour, 30 minutes",
        "01:30:00",
        "PT1H30M",
        "5.4e3",
    ],
)
def test_ninety_minutes_however_written(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize("text", ["1-02:00:00", "26:00:00", "1 day, 2:00:00", "1d2h", "P1DT2H"])
def test_durations_may_pass_a_day(text):
    assert parse_duration(text) == 26 * 3600


def test_two_part_clock_is_refused_with_both_readings():
    with pytest.raises(InputError, match="1:30:00 or 00:01:30"):
        parse_duration("1:30")


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize(
    "text", ["", "-1", "nan", "4X", "1e999", "P1M", "1h30", "0:61:00", "9" * 999]
)
def test_nonsense_is_refused_in_a_short_message(parse, text):
    with pytest.raises(InputError) as raised:
        parse(text)
    assert len(str(raised.value)) < 150


def test_amounts_read_as_in_a_sentence():
    assert format_amount("mem", 65536) == "64 GB"
    assert format_amount("disk", 512) == "512 MB of disk"
    assert [format_amount("cpus", 1), format_amount("cpus", 2.5)] == ["1 cpu", "2.5 cpus"]
    assert [format_duration(90), format_duration(5400)] == ["90 s", "90 min"]
