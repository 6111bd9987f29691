"""Converts the X of a table estimator to an Arrow table, to which the target can be appended."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow
from scipy import sparse
from sklearn.utils import check_array

from gradfit._columns import convert_to_table
from gradfit._estimators.conversion import make_default_names
from gradfit._tables import (
    _is_instance,
    _is_single_row,
    convert_rows_to_columns,
    is_dask,
    is_list_of_rows,
)


def convert_to_arrow(X: Any) -> tuple[pyarrow.Table, list[Any] | None]:
    """Returns ``X`` as an Arrow table, and its original column names, or None for an array."""
    if is_dask(X) or isinstance(X, str | os.PathLike):
        raise TypeError("X must be a table in memory; for a file or a Dask frame, use gradfit.fit.")
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, but a table estimator needs dense data; use an estimator such as Ridge "
            "or LogisticRegression."
        )
    if isinstance(X, Mapping) and _is_single_row(X):
        X = [X]
    if is_list_of_rows(X):
        X = convert_rows_to_columns(X)
    elif isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    elif _is_instance(X, "polars", "LazyFrame"):
        X = X.collect()
    elif _is_instance(X, "xarray", "DataArray"):
        X = X.to_numpy()  # Its Arrow stream has one row for each element.
    if isinstance(X, Mapping) or _is_instance(X, "pandas", "DataFrame"):
        return convert_to_table(X), list(X.keys())
    # A series has the stream interface too, but is not a table.
    if hasattr(type(X), "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2:
        table = pyarrow.table(X)
        return table, table.column_names
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # NumPy would convert the numbers among strings to text.
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    columns = dict(zip(make_default_names(array.shape[1]), array.T, strict=True))
    return convert_to_table(columns), None


def make_unique_name(name: str, table: pyarrow.Table) -> str:
    """Returns ``name``, or else "y", with a suffix if it could match a column of ``table``."""

    def normalize_name(text: str) -> str:
        return "".join(filter(str.isalnum, text)).casefold()

    used_names = set(map(normalize_name, table.column_names))
    name = name.strip() or "y"
    while normalize_name(name) in used_names:
        name += " (argument)"
    return name
