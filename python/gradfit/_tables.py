"""Converts the table types that users pass to `_core.Source` objects."""

import errno
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from gradfit import _core
from gradfit._files import Opener, make_opener, open_binary_file

# Up to this many rows, copying the cells is faster than a conversion by PyArrow.
_MAX_SMALL_ROW_COUNT = 32


def is_dask(data: Any) -> bool:
    """Returns whether ``data`` stays partitioned.

    An xarray object has Dask's protocol even without chunks. As in scikit-learn, it is loaded.
    """
    return hasattr(type(data), "__dask_graph__") and not hasattr(type(data), "dims")


def is_list_of_rows(data: Any) -> bool:
    return (
        isinstance(data, list | tuple)
        and len(data) > 0
        and all(isinstance(row, Mapping) for row in data)
    )


def convert_rows_to_columns(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """Returns a column for each key of any of ``rows``, with None where a row lacks the key."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def make_sources(
    data: Any, sheet: str | None = None, fit_options: Mapping[str, Any] | None = None
) -> list[_core.Source]:
    """Returns a source for each table in ``data``. ``fit_options`` is given for training data."""
    if not isinstance(data, list | tuple):
        if not is_dask(data) and _is_single_row(data):
            data = {name: [cell] for name, cell in dict(data).items()}
        data = [data]
    elif is_list_of_rows(data):
        data = [convert_rows_to_columns(data)]
    if len(data) == 1 and (source := _copy_small_columns(data[0])):
        return [source]
    paths = [encode_path(part) for part in data if isinstance(part, str | os.PathLike)]
    opener = make_opener([] if fit_options is None else paths, fit_options or {})
    return [_make_source(part, sheet, opener) for part in data]


def make_prediction_sources(data: Any, sheet: str | None) -> list[_core.Source]:
    """As `make_sources`, but faster for a pandas frame of few rows.

    It may lose a categorical dtype, which only a fit uses.
    """
    if _is_instance(data, "pandas", "DataFrame") and len(data) <= _MAX_SMALL_ROW_COUNT:
        columns = _list_frame_cells(data)
        if columns is not None and (source := _core.make_cell_source(columns)):
            return [source]
    return make_sources(data, sheet)


def _list_frame_cells(frame: Any) -> dict[Any, list[Any]] | None:
    """Returns the cells of ``frame`` by column, or None if Python objects could change them."""
    dtypes = frame.dtypes.tolist()
    if not frame.columns.is_unique or not all(map(_has_exact_objects, dtypes)):
        return None
    if any(hasattr(dtype, "categories") for dtype in dtypes):
        return {name: _list_array_cells(column.array) for name, column in frame.items()}
    return dict(zip(frame.columns.tolist(), frame.to_numpy(object).T.tolist(), strict=True))


def _has_exact_objects(dtype: Any) -> bool:
    """Returns False for dates, and for short floats, whose text differs from a Python float's."""
    if hasattr(dtype, "categories"):
        dtype = dtype.categories.dtype
    return dtype.kind in "biuOU" or (dtype.kind == "f" and getattr(dtype, "itemsize", None) == 8)


def _list_array_cells(array: Any) -> list[Any]:
    if not hasattr(array, "categories"):
        return list(array.tolist())
    # Any conversion of the whole array would convert all of its categories.
    return [None if code < 0 else array.categories[code] for code in array.codes.tolist()]


def _copy_small_columns(data: Any) -> _core.Source | None:
    """Returns a source if ``data`` is a dict of short lists, each of one plain Python type."""
    if type(data) is not dict:
        return None
    first_column = next(iter(data.values()), None)
    is_small = type(first_column) is list and len(first_column) <= _MAX_SMALL_ROW_COUNT
    return _core.make_cell_source(data) if is_small else None


def encode_path(path: str | os.PathLike[str]) -> bytes:
    return os.fsencode(os.path.expanduser(path))


def _is_single_row(data: Any) -> bool:
    if not isinstance(data, Mapping):
        return _is_instance(data, "pandas", "Series")
    return any(isinstance(cell, str) or not isinstance(cell, Iterable) for cell in data.values())


def _make_source(data: Any, sheet: str | None, opener: Opener) -> _core.Source:
    if is_dask(data):
        raise TypeError(
            "This operation does not support a Dask collection; if the data fits in memory, "
            "pass the result of its compute()."
        )
    if isinstance(data, str | os.PathLike):
        if data != "-" and not os.path.exists(path := os.path.expanduser(data)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return opener(encode_path(data), sheet)
    if isinstance(data, Mapping) or _is_instance(data, "pandas", "DataFrame"):
        from gradfit._columns import convert_to_table

        data = convert_to_table(data)
    elif _is_instance(data, "polars", "LazyFrame"):
        return _core.make_deferred_arrow_source(partial(_collect_lazy_frame, data))
    # The type is tested, since `hasattr` on a DuckDB relation also finds its columns.
    if hasattr(type(data), "__arrow_c_stream__"):
        # A database connection allows one open result, so each stream is opened only to be read.
        return _core.make_deferred_arrow_source(data.__arrow_c_stream__)
    if hasattr(data, "read"):
        text = data.read()
        if isinstance(text, bytes) and (
            source := open_binary_file(io.BytesIO(text), b"the file", sheet)
        ):
            return source
        # The byte order mark makes the reader decode a str as UTF-8, regardless of `encoding`.
        encoded_text = (
            text.removeprefix("\ufeff").encode("utf-8-sig") if isinstance(text, str) else text
        )
        return _core.make_text_source(encoded_text, b"the text", "")
    raise TypeError(
        f"{type(data).__name__} is not a table. Pass a path, a pandas, Polars, PyArrow or DuckDB "
        "table, or a dict of columns. For arrays, use an estimator such as LinearRegression."
    )


def _collect_lazy_frame(frame: Any) -> object:
    return frame.collect().__arrow_c_stream__()


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Tests for the class ``module.name`` without importing ``module``."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))
