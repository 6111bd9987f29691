"""Restricts SGD to the columns of a wide sparse matrix that have had a stored value.

The coefficients of the other columns remain zero.
"""

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._estimators.inputs import FloatArray

# None means all columns.
ColumnIndices = NDArray[np.int32] | None

_MIN_COLUMN_COUNT = 2000  # With fewer columns, the selection costs more than it saves.


def select_used_columns(
    x: _core.Matrix, previous_columns: list[ColumnIndices], coef: FloatArray | None
) -> tuple[_core.Matrix, ColumnIndices]:
    """Returns ``x`` restricted to its used columns, and their indices.

    A column is used if ``x`` stores a value in it, ``previous_columns`` lists it, or its ``coef``
    is nonzero.
    """
    distinct_lists = list(
        {id(columns): columns for columns in previous_columns if columns is not None}.values()
    )
    if (
        not x.is_sparse
        or x.columns < _MIN_COLUMN_COUNT
        or any(columns is None for columns in previous_columns)
    ):
        return x, None
    listed_columns = np.concatenate([np.empty(0, np.int32), *distinct_lists])
    x_used = _core.UsedColumns(x, listed_columns, np.empty(0) if coef is None else coef.ravel())
    return x_used, x_used.column_indices


def remap_checkpoint(
    checkpoint: _core.Checkpoint | None,
    previous_columns: ColumnIndices,
    current_columns: ColumnIndices,
    column_count: int,
) -> _core.Checkpoint | None:
    """Extends ``checkpoint`` from ``previous_columns`` to ``current_columns``, a superset."""
    if checkpoint is None or previous_columns is None:
        return checkpoint
    current_columns = (
        np.arange(column_count, dtype=np.int32) if current_columns is None else current_columns
    )
    return (
        checkpoint
        if len(current_columns) == len(previous_columns)
        else _core.widen_checkpoint(checkpoint, previous_columns, current_columns)
    )
