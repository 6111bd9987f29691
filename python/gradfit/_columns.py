"""Converts the columns of a dict or a pandas frame to Arrow, without changing a value."""

from collections.abc import Iterator, Sequence, ValuesView
from itertools import compress
from typing import Any

import numpy as np
import pyarrow

from gradfit import _core


def convert_to_table(columns: Any) -> pyarrow.Table:
    """Converts ``columns`` to an Arrow table, one column at a time.

    A conversion of the whole frame would add pandas' index and reject a column of mixed types.
    """
    named_columns = list(columns.items())
    return pyarrow.table(
        [_convert_to_array(column) for _, column in named_columns],
        names=[str(name) for name, _ in named_columns],
    )


def _convert_to_array(column: Any) -> Any:
    """Converts ``column`` to an Arrow array.

    A column that no single Arrow type represents exactly becomes text, which is parsed as in CSV.
    """
    if isinstance(column, Iterator | ValuesView):
        column = list(column)
    if hasattr(getattr(column, "dtype", None), "categories"):
        column = _remove_unused_categories(column)
    try:
        array = _wrap_buffers(column)
        if array is None:
            array = pyarrow.array(column, from_pandas=True)
        if _is_exact_conversion(column, array):
            return array
    except (pyarrow.ArrowException, OverflowError, TypeError):
        pass
    return pyarrow.array([_format_cell(cell) for cell in column], pyarrow.string())


def _remove_unused_categories(column: Any) -> Any:
    """Returns the categorical ``column``, without its unused categories if those are most."""
    categorical = getattr(column, "array", column)
    is_small = 4 * len(categorical) < len(categorical.categories)
    return categorical.remove_unused_categories() if is_small else column


def _wrap_buffers(column: Any) -> Any:
    """Returns an Arrow array that shares the memory of ``column``, or None for most types.

    PyArrow would scan the values for missing ones, but the reader treats NaN as missing too.
    """
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype == np.float64 and not np.ma.isMaskedArray(column):
        return pyarrow.array(np.asarray(column))
    if not hasattr(dtype, "categories"):
        return None
    categorical = getattr(column, "array", column)
    if categorical.codes.min(initial=0) < 0:
        return None
    levels = pyarrow.array(categorical.categories, from_pandas=True)
    if not isinstance(levels, pyarrow.Array):
        return None
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array(categorical.codes), levels, safe=False)


def _is_exact_conversion(column: Any, array: Any) -> bool:
    """Returns whether the Arrow ``array`` has the same values as ``column``."""
    is_categorical = pyarrow.types.is_dictionary(array.type)
    value_type = array.type.value_type if is_categorical else array.type
    if isinstance(value_type, pyarrow.BaseExtensionType) or pyarrow.types.is_nested(value_type):
        return False
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "categories"):
        return _is_exact_conversion(column.dtype.categories, array.dictionary)
    if not (isinstance(column, Sequence) or (isinstance(dtype, np.dtype) and dtype.kind == "O")):
        return True
    # PyArrow casts all objects to the first temporal type that it finds: after a date, a datetime
    # loses its time of day, and a number becomes a date. Among integers, it truncates a float16.
    is_temporal = pyarrow.types.is_temporal(value_type)
    if not (is_temporal or pyarrow.types.is_integer(value_type)):
        return True
    cell_types = set(map(type, compress(column, array.is_valid().to_numpy(zero_copy_only=False))))
    return len(cell_types) <= 1 if is_temporal else np.float16 not in cell_types


def _format_cell(cell: Any) -> str | None:
    """Returns ``cell`` as text. pandas' missing values become tokens that parse as missing."""
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("timedelta64[us]").item()  # NumPy would print a number and its unit.
    if cell is None:
        return None
    return _core.format_number(cell) if isinstance(cell, float) else str(cell)
