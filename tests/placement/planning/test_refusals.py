import pytest

from placement.model.resources import Resources
from placement.planning.refusals import Refusals


@pytest.mark.parametrize(
    ("terms", "need", "ends_at", "ruled_out"),
    [
        ("same", Resources.of(2, 200), 50, True),
        ("same", Resources.of(3, 200, gpus=1), 60, True),
        ("same", Resources.of(3, 199), 60, False),
        ("same", Resources.of(3, 300), 49, False),
        ("other", Resources.of(3, 300), 60, False),
    ],
)
def test_a_refusal_covers_as_much_for_as_long_on_the_same_terms(terms, need, ends_at, ruled_out):
    refusals = Refusals()
    refusals.add("same", Resources.of(2, 200), 50)
    refusals.add("same", Resources.of(9, 1), 10)
    assert refusals.rule_out(terms, need, ends_at) == ruled_out
