"""Compiled loops over tuples of tuples, through CPython's stable C API. Importing it loads them.

An object is passed as its `id`. That is safe because the caller holds the outer tuple, tuples never
change, and every call here checks its argument's type and bounds. After an error the answer is
False, and the caller finds the cause in Python.
"""

import numpy as np
from numpy.typing import NDArray

from placement.packing.compiling import array, exported, external, internal

_EQUAL = 2  # Py_EQ

_get_item = external("PyTuple_GetItem", np.intp, np.intp, np.intp)
_as_integer = external("PyLong_AsLongLong", np.int64, np.intp)
_compare = external("PyObject_RichCompareBool", np.intc, np.intp, np.intp, np.intc)
_clear_error = external("PyErr_Clear", None)


@internal
def _item(items: int, index: int) -> int:
    """0 stands for an error, in and out."""
    return _get_item(items, index) if items else 0


@internal
def _give_up() -> bool:
    _clear_error()
    return False


@exported(int, int, int, int)
def all_equal(rows: int, count: int, field: int, value: int) -> bool:
    for row in range(count):
        found = _item(_item(rows, row), field)
        if not found or _compare(found, value, _EQUAL) != 1:
            return _give_up()
    return True


@exported(int, int, int, int, array(np.int64, 2))
def read_integers(rows: int, count: int, field: int, last: int, out: NDArray[np.int64]) -> bool:
    """Each row's field must be a tuple of integers, none negative, followed by `last`.

    `out` gets the integers, by their place and row.
    """
    for row in range(count):
        numbers = _item(_item(rows, row), field)
        found = _item(numbers, len(out))
        if not found or _compare(found, last, _EQUAL) != 1:
            return _give_up()
        for place in range(len(out)):
            out[place, row] = _as_integer(_item(numbers, place))
            if out[place, row] < 0:
                return _give_up()
    return True
