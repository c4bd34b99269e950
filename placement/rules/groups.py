"""Where the next member of a group may go, given where its peers are."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from placement.cluster.attributes import SOFT_WEIGHT, AttributeIndex, Scores
from placement.model.constraints import Group, GroupRule
from placement.packing.amounts import Mask

Rows = Sequence[int] | NDArray[np.intp]


def group_mask(group: Group, index: AttributeIndex, peers: Rows, usable: Mask) -> Mask:
    """`peers` has the row of each live member, and `usable` the rows this one could ever use."""
    codes, counts = _census(group, index, peers)
    crowd = counts[codes]
    allowed: Mask = codes > 0
    if not len(peers):
        return allowed
    if group.rule is GroupRule.UNIQUE:
        allowed &= crowd == 0
    elif group.rule is GroupRule.SAME:
        allowed &= crowd > 0
    elif group.minimum:
        fewest = counts[counts > 0].min() if np.count_nonzero(counts) >= group.minimum else 0
        allowed &= (crowd < counts.max()) | (fewest == counts.max())
    else:
        allowed &= crowd == crowd[usable & allowed].min(initial=len(peers))
    return allowed


def group_bonus(group: Group, index: AttributeIndex, peers: Rows) -> Scores:
    """The same rules as a preference, graded so that a full host never stalls the spreading."""
    codes, counts = _census(group, index, peers)
    counts[0] = 0 if group.rule is GroupRule.SAME else len(peers) + 1
    bonus = counts[codes].astype(np.float64) * SOFT_WEIGHT
    return bonus if group.rule is GroupRule.SAME else -bonus


def describe(group: Group) -> str:
    return {
        GroupRule.UNIQUE: f"its group needs a {group.attribute} that no other member has",
        GroupRule.BALANCED: f"its group must stay balanced over {group.attribute}",
        GroupRule.SAME: f"its group must share one {group.attribute}",
    }[group.rule]


def _census(
    group: Group, index: AttributeIndex, peers: Rows
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each row's value, and the number of peers on each value."""
    codes = index.codes(group.attribute)
    return codes, np.bincount(codes[np.asarray(peers, np.intp)], minlength=codes.max(initial=0) + 1)
