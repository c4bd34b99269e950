import pytest

from placement.errors import InputError
from simulations.traces.notation import parse_date


@pytest.mark.parametrize(
    ("cell", "day_first", "meant"),
    [
        ("2024/03/01 14:30", True, "2024-03-01T14:30:00"),
        ("01.03.24 14:30:05,5", None, "2024-03-01T14:30:05.500000"),
        ("31-03-2024 14:30", None, "2024-03-31T14:30:00"),
        ("03-31-24 14:30", None, "2024-03-31T14:30:00"),
        ("3/1/24 12:30 AM", False, "2024-03-01T00:30:00"),
        ("Fri, 1 Mar 2024 14:30:00 GMT", None, "2024-03-01T14:30:00+00:00"),
        ("1 Mar 2024 14:30 GMT+2", None, "2024-03-01T14:30:00+02:00"),
        ("13/03/2024 14:30 +02:00", None, "2024-03-13T14:30:00+02:00"),
    ],
)
def test_a_date_is_read_as_it_was_meant(cell, day_first, meant):
    assert parse_date(cell, day_first).isoformat() == meant


@pytest.mark.parametrize("cell", ["3/13/2024", "1 Mar 2024 14:30 CST", "14:30", "2024/13/01"])
def test_no_part_of_a_date_is_guessed(cell):
    with pytest.raises(InputError, match="is not a date"):
        parse_date(cell, day_first=True)


@pytest.mark.parametrize("cell", ["24-03-31", "31-3-24 14:30"])
def test_a_short_year_between_dashes_could_stand_at_either_end(cell):
    with pytest.raises(InputError, match="could have the year first or last"):
        parse_date(cell, day_first=True)
