"""The compiled search for the best host. Importing this module loads or compiles it.

Rows are the leaves of a binary radix tree. A row's key has, from the top: whether gpus are free, a
digest of its prices under `aligned`, the interleaved logarithms of its free cpus and memory, and
its number. So a subtree holds like hosts, and a host that changes moves in a few steps.

Each node keeps the most of every resource below it and the least of every term of the cost. From
those, `_cost` gives a bound for a subtree and the exact cost for a leaf, and the search skips each
subtree that has no room or cannot beat the best row so far. It returns just what scoring every row
would. What `aligned` would lose of a host's gpus has no useful bound, so a job with gpus is
scored on every row.

It is one file because numba's cache notices a change only in the file of the cached function.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.packing.compiling import array, exported, internal, readonly, record
from placement.packing.shapes import Shapes

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

BEST_FIT, FIRST_FIT, SPREAD, ALIGNED = range(4)
RULES = {"best-fit": BEST_FIT, "first-fit": FIRST_FIT, "spread": SPREAD, "aligned": ALIGNED}
UNDECIDED = -2

CPUS, MEM, GPUS = 0, 1, 3
WHOLE = 1000
"""One device, in thousandths."""
# The columns of `links`, and of `keys`. SPLIT is the bit that tells a joint's children apart.
LEFT, RIGHT, PARENT = range(3)
KEY, SPLIT = range(2)
# The columns of `bounds`. A node holds the least value below it, so what should be the most is
# stored negated. SHARE (free over size) and INVERSE (one over free) have a column each for cpus and
# memory. ROOM has one for each resource, and under `aligned` a price for each follows. The
# room for gpus is that for whole ones; PART, if there are devices, is the room for a part of one.
FIRST_ROW, SHARE, INVERSE, ROOM, PART = 0, 1, 3, 5, -1

LINE = 8
"""The floats in a cache line, which holds a node's bounds if jobs want cpus and memory only."""

ROW_BITS, LEVEL_BITS = 21, 10
PRICED, COUNT_BITS = 5, 4
"""Under `aligned`, a key has a count for each of this many resources. The last stands for more."""
ROUNDING = 2.0**16
"""Adding this rounds a cost to 1e-11, so that equal costs tie however they were reached."""
TIGHTNESS = 0.07
"""Under `aligned`, how much best fit counts beside the price."""
GPU_TIGHTNESS = 0.01
"""For a job with gpus, how much the gpus left free count beside the loss, so that hosts fill up."""
SCANS_PER_MISS = 32
"""About how many rows can be scored in the time that a search takes to reach one more leaf."""


class Index(NamedTuple):
    rule: int
    free: Integers
    """By resource and row, for cpus, memory and any others that jobs ask for. A row whose cpus
    are negative has no offer."""
    size: Integers
    devices: Integers
    """What is free, by row and device. It has no columns unless `free` has gpus."""
    unit: Floats
    shapes: Floats
    feeds: Floats
    usable: Floats
    """These four are for `aligned`, and `placement.packing.shapes` explains them."""
    usable_gpus: Floats
    """By row: the sum of `usable` over its gpus."""
    links: NDArray[np.uint32]
    keys: Integers
    bounds: Floats
    """These three are by node: the rows, the joints between them, and a holder for the root."""
    pending: Floats
    """The search's stack of nodes and their costs."""


def new_index(
    fitness: str, free: Integers, size: Integers, devices: Integers, shapes: Shapes
) -> Index:
    """Index at least two rows. The arrays are shared and not copied."""
    rule, (resources, rows) = RULES[fitness], free.shape
    if rows > 2**ROW_BITS:
        raise OverflowError(f"the packer holds at most {2**ROW_BITS} hosts")
    links, keys = np.zeros((2 * rows, 3), np.uint32), np.zeros((2 * rows, 2), np.int64)
    width = ROOM + resources * (2 if rule == ALIGNED else 1) + bool(devices.size)
    bounds = _on_cache_lines(2 * rows, max(width, LINE))
    usable_gpus, pending = np.zeros(rows), np.empty((64, 2))
    index = Index(rule, free, size, devices, *shapes, usable_gpus, links, keys, bounds, pending)
    _describe_all(index)
    _build(index, np.sort(keys[:rows, KEY]) % 2**ROW_BITS)
    return index


def _on_cache_lines(rows: int, width: int) -> Floats:
    cells = np.zeros(rows * width + LINE)
    start = -cells.ctypes.data // cells.itemsize % LINE
    return cells[start : start + rows * width].reshape(rows, width)


@internal
def _price(index: Index, row: int) -> int:
    """Each shape of job would run out of one resource first here, which makes that one dear.

    Returns how many shapes each resource holds back, interleaved: like prices, like keys.
    """
    free, shapes = index.free, index.shapes
    prices, counts = ROOM + len(free), 0  # A byte for each resource.
    for resource in range(len(free)):
        index.bounds[row, prices + resource] = 0.0
    for shape in range(len(shapes)):
        least, scarcest = math.inf, 0
        for resource in range(len(free)):
            work = free[resource, row] * shapes[shape, resource]
            if shapes[shape, resource] and work < least:
                least, scarcest = work, resource
        if least > 0:
            index.bounds[row, prices + scarcest] += shapes[shape, scarcest]
            counts += 1 << 8 * min(scarcest, PRICED - 1)
    key = 0
    for bit in range(COUNT_BITS - 1, -1, -1):
        for resource in range(PRICED):
            count = min(counts >> 8 * resource & 255, 2**COUNT_BITS - 1)
            key = key << 1 | count >> bit & 1
    return key


@internal
def _plain_gpus(index: Index, row: int) -> int:
    plain: int = index.free[GPUS, row]
    for device in range(index.devices.shape[1]):
        plain -= index.devices[row, device]
    return plain


@internal
def _usable(index: Index, free: int) -> float:
    usable: float = index.usable[min(max(free, 0), WHOLE)]
    return usable


@internal
def _describe_devices(index: Index, row: int) -> None:
    whole = part = 0
    for device in range(index.devices.shape[1]):
        whole += WHOLE * (index.devices[row, device] >= WHOLE)
        part = max(part, index.devices[row, device])
    index.bounds[row, ROOM + GPUS] = -max(whole, _plain_gpus(index, row))
    index.bounds[row, PART] = -min(part, WHOLE)


@internal
def _level(amount: int) -> int:
    """A logarithm with 32 steps to a doubling, with a gap after each bit to interleave another.

    It is the low 5 bits of a float's exponent and the high 5 of its fraction. It wraps around above
    4 TB, but a key only groups rows, so that changes no choice.
    """
    bits: int = np.float64(max(amount, 1)).view(np.int64).item()
    level: int = (bits + (1 << 52) >> 47) % 2**LEVEL_BITS
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        level = (level | level << shift) & mask
    return level


@internal
def _describe(index: Index, row: int) -> int:
    """Fill in a leaf's bounds, and return its key."""
    free, bounds = index.free, index.bounds
    if free[CPUS, row] < 0:
        for column in range(bounds.shape[1]):
            bounds[row, column] = math.inf
        return int(index.keys[row, KEY] | row)  # It stays where it is, to return there soon.
    bounds[row, FIRST_ROW] = row
    sign = -1 if index.rule == SPREAD else 1  # Spread is best fit upside down.
    for resource in (CPUS, MEM):
        amount = max(free[resource, row], 0)
        bounds[row, SHARE + resource] = sign * amount / max(index.size[resource, row], amount, 1)
        bounds[row, INVERSE + resource] = -sign / max(amount, 1)
    for resource in range(len(free)):
        bounds[row, ROOM + resource] = -max(free[resource, row], 0)
    if index.devices.shape[1]:
        _describe_devices(index, row)
    if len(index.feeds):
        usable = _plain_gpus(index, row) * index.usable[WHOLE] / WHOLE
        for device in range(index.devices.shape[1]):
            usable += _usable(index, index.devices[row, device])
        index.usable_gpus[row] = usable
    key = int(len(free) > GPUS and free[GPUS, row] > 0)
    if index.rule == ALIGNED:
        key = key << PRICED * COUNT_BITS | _price(index, row)
    key = key << 2 * LEVEL_BITS | _level(free[CPUS, row]) << 1 | _level(free[MEM, row])
    return key << ROW_BITS | row


@internal
def _highest_bit(number: int) -> int:
    for shift in (1, 2, 4, 8, 16, 32):
        number |= number >> shift
    return number // 2 + 1


@internal
def _merge_columns(index: Index, joint: int, start: int, stop: int) -> bool:
    bounds, left, right = index.bounds, index.links[joint, LEFT], index.links[joint, RIGHT]
    changed = False
    for column in range(start, stop):
        least = min(bounds[left, column], bounds[right, column])
        changed |= least != bounds[joint, column]
        bounds[joint, column] = least
    return changed


@internal
def _merge(index: Index, joint: int) -> bool:
    """Take a joint's bounds from its children. Returns whether they changed."""
    width = index.bounds.shape[1]  # A loop of known length is unrolled.
    return _merge_columns(index, joint, 0, LINE) | _merge_columns(index, joint, LINE, width)


@internal
def _merge_above(index: Index, node: int) -> None:
    joint = index.links[node, PARENT]
    while joint != len(index.links) - 1 and _merge(index, joint):
        joint = index.links[joint, PARENT]


@internal
def _attach(index: Index, parent: int, child: int) -> None:
    links, keys = index.links, index.keys
    links[parent, RIGHT if keys[child, KEY] & keys[parent, SPLIT] else LEFT] = child
    links[child, PARENT] = parent


@internal
def _join(index: Index, joint: int, node: int, row: int) -> None:
    """Put a spare joint in the place of `node`, and hang `node` and `row` from it."""
    links, keys = index.links, index.keys
    keys[joint, KEY] = keys[row, KEY]
    keys[joint, SPLIT] = _highest_bit(keys[row, KEY] ^ keys[node, KEY])
    _attach(index, links[node, PARENT], joint)
    _attach(index, joint, node)
    _attach(index, joint, row)


@internal
def _refile(index: Index, row: int) -> None:
    """Bring the tree up to date with one row's amounts."""
    links, keys, key = index.links, index.keys, _describe(index, row)
    if key != keys[row, KEY]:
        joint = links[row, PARENT]
        sibling = links[joint, RIGHT if links[joint, LEFT] == row else LEFT]
        _attach(index, links[joint, PARENT], sibling)
        _merge_above(index, sibling)
        keys[row, KEY] = key
        node = links[-1, LEFT]
        while key ^ keys[node, KEY] < 2 * keys[node, SPLIT]:
            node = links[node, RIGHT if key & keys[node, SPLIT] else LEFT]
        _join(index, joint, node, row)
        _merge(index, joint)
        _merge_above(index, joint)
    else:
        _merge_above(index, row)


@internal
def _has_room(index: Index, node: int, need: Integers) -> bool:
    bounds = index.bounds
    if (-bounds[node, ROOM + CPUS] < need[CPUS]) | (-bounds[node, ROOM + MEM] < need[MEM]):
        return False
    for resource in range(MEM + 1, len(need)):
        room = -bounds[node, ROOM + resource]
        if resource == GPUS and need[GPUS] % WHOLE:
            room = -bounds[node, PART] if index.devices.shape[1] else 0.0
        if room < need[resource]:
            return False
    return True


@internal
def _share_left(index: Index, node: int, need: Integers) -> float:
    """The share of a host that stays free, as the share free now times the part of that to stay."""
    bounds, left = index.bounds, 0.0
    for resource in (CPUS, MEM):
        stays = max(1.0 - need[resource] * abs(bounds[node, INVERSE + resource]), 0.0)
        left += bounds[node, SHARE + resource] * stays * 0.5
    return left


@internal
def _worth_lost(index: Index, node: int, need: Integers, weight: float) -> float:
    bounds, prices = index.bounds, ROOM + len(index.free)
    price: float = need[CPUS] * bounds[node, prices + CPUS] + need[MEM] * bounds[node, prices + MEM]
    for resource in range(MEM + 1, len(need)):
        price += need[resource] * bounds[node, prices + resource]
    return price * weight + TIGHTNESS * _share_left(index, node, need)


@internal
def _cost(index: Index, node: int, need: Integers, weight: float) -> float:
    """A constant minus the best fitness that a row under this node can have, or infinity."""
    if not _has_room(index, node, need):
        return math.inf
    if index.rule == FIRST_FIT:
        return ROUNDING
    if index.rule != ALIGNED:
        return ROUNDING + _share_left(index, node, need)
    return ROUNDING - 1.0 / (1.0 + _worth_lost(index, node, need, weight))


@internal
def _device_for(index: Index, row: int, part: int) -> int:
    """The tightest that serves, but under `aligned` the tightest of those that lose least."""
    devices, best, least, tightest = index.devices, -1, math.inf, 0
    for device in range(devices.shape[1]):
        free = devices[row, device]
        if free >= part:
            loss = _usable(index, free) - _usable(index, free - part) if len(index.feeds) else 0.0
            if _precedes(loss, free, least, tightest):
                best, least, tightest = device, loss, free
    return best


@internal
def _gpus_lost(index: Index, row: int, need: Integers) -> float:
    """By how much a task lessens the gpus that could still be given out on a row with room."""
    before = after = index.usable_gpus[row]
    if _gpus(need) >= WHOLE:
        after -= _gpus(need) * index.usable[WHOLE] / WHOLE
    elif _gpus(need):
        free = index.devices[row, _device_for(index, row, need[GPUS])]
        after -= _usable(index, free) - _usable(index, free - need[GPUS])
    for resource in range(len(index.feeds)):
        if index.feeds[resource] and resource != GPUS:
            free, wanted = index.free[resource, row], need[resource] if resource < len(need) else 0
            before = min(before, free * index.feeds[resource])
            after = min(after, (free - wanted) * index.feeds[resource])
    return float(max(before - after, 0.0) / WHOLE)


@internal
def _cost_with_gpus(index: Index, row: int, need: Integers, weight: float) -> float:
    """Under `aligned`, where jobs want gpus. For a job that wants none, `_cost` is its bound."""
    if not _has_room(index, row, need):
        return math.inf
    if _gpus(need):
        free, size = index.free[GPUS, row], index.size[GPUS, row]
        lost: float = GPU_TIGHTNESS * (free - need[GPUS]) / max(free, size)
    else:
        lost = _worth_lost(index, row, need, weight)
    return ROUNDING - 1.0 / (1.0 + lost + _gpus_lost(index, row, need))


@internal
def _row_cost(index: Index, row: int, need: Integers, weight: float, bonus: Floats) -> float:
    own: float = bonus[row] if len(bonus) else 0.0
    if len(index.feeds):
        return _cost_with_gpus(index, row, need, weight) - own
    return _cost(index, row, need, weight) - own


@internal
def _gpus(need: Integers) -> int:
    return int(need[GPUS]) if len(need) > GPUS else 0


@internal
def _length(need: Integers) -> int:
    """Most jobs ask for cpus and memory only, and the loops over resources can stop there."""
    length = len(need)
    while length > MEM + 1 and not need[length - 1]:
        length -= 1
    return length


@internal
def _weight(index: Index, need: Integers) -> float:
    """What scales a need to a volume of 1, so that prices compare alike for big and small jobs."""
    volume = 0.0
    for resource in range(len(need)):
        volume += need[resource] * index.unit[resource]
    return 1.0 / volume if volume else 0.0


@internal
def _precedes(cost: float, row: float, other_cost: float, other_row: float) -> bool:
    return (cost < other_cost) | ((cost == other_cost) & (row < other_row))


@internal
def _search(
    index: Index, need: Integers, allowed: Flags, bonus: Floats, top_bonus: float, patience: int
) -> int:
    """Depth first, the more promising child first."""
    if len(index.feeds) and _gpus(need):
        return UNDECIDED
    links, bounds, pending = index.links, index.bounds, index.pending
    weight, best_cost, best = _weight(index, need), math.inf, -1
    node, depth = links[-1, LEFT], 0
    cost = _cost(index, node, need, weight) - top_bonus
    while patience:
        if _precedes(cost, bounds[node, FIRST_ROW], best_cost, best):
            if node >= index.free.shape[1]:
                node, other = links[node, LEFT], links[node, RIGHT]
                cost = _cost(index, node, need, weight) - top_bonus
                other_cost = _cost(index, other, need, weight) - top_bonus
                if _precedes(other_cost, bounds[other, FIRST_ROW], cost, bounds[node, FIRST_ROW]):
                    node, cost, other, other_cost = other, other_cost, node, cost
                pending[depth, 0], pending[depth, 1] = other, other_cost
                depth += other_cost < math.inf
                continue
            if len(allowed) and not allowed[node]:
                cost, patience = math.inf, patience - 1
            elif len(index.feeds) or (len(bonus) and bonus[node] < top_bonus):
                bound, cost = cost, _row_cost(index, node, need, weight, bonus)
                patience -= cost > bound
            if _precedes(cost, node, best_cost, best):
                best_cost, best = cost, node
        if not depth:
            return best
        depth -= 1
        node, cost = int(pending[depth, 0]), pending[depth, 1]
    return UNDECIDED


@internal
def _scan(index: Index, need: Integers, rows: Integers, bonus: Floats) -> int:
    weight, best_cost, best = _weight(index, need), math.inf, -1
    for row in rows:
        cost = _row_cost(index, row, need, weight, bonus)
        if cost < best_cost:
            best_cost, best = cost, row
    return best


@internal
def _take_devices(index: Index, row: int, gpus: int, taken: Flags) -> None:
    """Whole gpus are chosen as by `devices.fit`."""
    devices = index.devices
    if gpus < WHOLE:
        chosen = _device_for(index, row, gpus)
        devices[row, chosen] -= gpus
        for device in range(len(taken)):
            taken[device] = device == chosen
        return
    wanted = 0 if _plain_gpus(index, row) >= gpus else gpus
    for device in range(len(taken)):
        taken[device] = wanted > 0 and devices[row, device] >= WHOLE
        devices[row, device] -= WHOLE * taken[device]
        wanted -= WHOLE * taken[device]


@internal
def _take(index: Index, need: Integers, row: int, taken: Flags) -> int:
    if row >= 0:
        if _gpus(need):
            _take_devices(index, row, need[GPUS], taken)
        for resource in range(len(need)):
            index.free[resource, row] -= need[resource]
        _refile(index, row)
    return row


_INTS, _REALS, _LIST = array(np.int64, 2), array(np.float64, 2), readonly(np.int64)
_ROW, _LINKS, _TAKEN = array(np.float64), array(np.uint32, 2), array(np.bool_)
_SHAPES = _ROW, _REALS, _ROW, _ROW
_INDEX = record(Index, int, _INTS, _INTS, _INTS, *_SHAPES, _ROW, _LINKS, _INTS, _REALS, _REALS)


@exported(_INDEX)
def _describe_all(index: Index) -> None:
    for row in range(index.free.shape[1]):
        index.keys[row, KEY] = _describe(index, row)


@exported(_INDEX, _LIST)
def _build(index: Index, order: Integers) -> None:
    """With rows in key order the tree grows only at its right edge, and what it leaves is final."""
    links, keys, holder = index.links, index.keys, len(index.links) - 1
    _attach(index, holder, order[0])
    for count in range(1, len(order) + 1):
        node, done = order[count - 1], count == len(order)
        differing = 2**62 if done else keys[node, KEY] ^ keys[order[count], KEY]
        while links[node, PARENT] != holder and keys[links[node, PARENT], SPLIT] < differing:
            node = links[node, PARENT]
            _merge(index, node)
        if not done:
            _join(index, holder - count, node, order[count])


@exported(_INDEX, _LIST)
def refile(index: Index, rows: Integers) -> None:
    """Take note that these rows of `free` and `size` have changed."""
    for row in rows:
        _refile(index, row)


@exported(_INDEX, _LIST, readonly(np.bool_), readonly(np.float64), float, int, _TAKEN)
def place(
    index: Index,
    need: Integers,
    allowed: Flags,
    bonus: Floats,
    top_bonus: float,
    patience: int,
    taken: Flags,
) -> int:
    """Take `need` from the best row and return it, or -1. An empty mask or bonus stands for none.

    The bounds know nothing of `allowed` and `bonus`. Once those have spoilt `patience` rows that
    looked best, the answer is UNDECIDED, and `place_among` is the quicker way. If the need has
    gpus, `taken` gets a flag for each device.
    """
    need = need[: _length(need)]
    return _take(index, need, _search(index, need, allowed, bonus, top_bonus, patience), taken)


@exported(_INDEX, _LIST, _LIST, readonly(np.float64), _TAKEN)
def place_among(index: Index, need: Integers, rows: Integers, bonus: Floats, taken: Flags) -> int:
    """The same by scoring each of `rows`, which ascend."""
    need = need[: _length(need)]
    return _take(index, need, _scan(index, need, rows, bonus), taken)


@exported(
    _INDEX,
    readonly(np.int64, 2),
    readonly(np.bool_, 2),
    _LIST,
    _LIST,
    array(np.int64),
    array(np.bool_, 2),
)
def place_each(
    index: Index,
    needs: Integers,
    masks: Flags,
    rows: Integers,
    starts: Integers,
    choices: Integers,
    taken: Flags,
) -> None:
    """Place one need after another. `choices` holds the mask of each, and gets its row in return.

    `rows[starts[m] : starts[m + 1]]` are those that mask m allows.
    """
    no_bonus = index.pending[0, :0]
    for job in range(len(needs)):
        need, mask = needs[job][: _length(needs[job])], choices[job]
        among = rows[starts[mask] : starts[mask + 1]]
        # A search meets about `all / allowed` spoilt rows for each good one.
        sparse = len(among) ** 2 < SCANS_PER_MISS * masks.shape[1]
        patience = 0 if sparse else len(among) // 4 + 1
        row = _search(index, need, masks[mask], no_bonus, 0.0, patience)
        if row == UNDECIDED:
            row = _scan(index, need, among, no_bonus)
        choices[job] = _take(index, need, row, taken[job])
