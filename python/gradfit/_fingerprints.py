"""Detects a Dask partition whose rows, or their order, differ between computations."""

from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from gradfit import _core
from gradfit._matrices import make_matrix_view

# A hash of the rows that ignores their order, and one that depends on it.
Fingerprint = tuple[int, int]

_PERSIST_HINT = "call persist() on the Dask collection before selecting its columns"


def reject_changed_partition(index: int) -> NoReturn:
    raise ValueError(
        f"partition {index}: its rows differ between computations, or its features and targets "
        f"are in different orders; {_PERSIST_HINT}, or seed its random operations"
    )


def fingerprint_arrays(index: int, arrays: Sequence[Any]) -> Fingerprint:
    """Hashes the rows of ``arrays``, each of which is a 1-D or 2-D float array, or None."""
    matrices = [
        array[:, None] if array.ndim == 1 else array for array in arrays if array is not None
    ]
    if len({matrix.shape[0] for matrix in matrices}) > 1:
        reject_changed_partition(index)
    return _core.hash_rows([make_matrix_view(matrix) for matrix in matrices])


def fingerprint_table(index: int, table: Any, ignored_columns: Collection[str]) -> Fingerprint:
    """Hashes the rows of the pandas frame ``table``, without its index and ``ignored_columns``."""
    columns = [
        _hash_cells(column) for name, column in table.items() if str(name) not in ignored_columns
    ]
    return fingerprint_arrays(index, columns)


def _hash_cells(column: Any) -> Any:
    """Returns floats whose bits identify the cells."""
    pandas = import_module("pandas")  # Dask arrays do not need it.

    if column.dtype in (np.float64, np.float32):
        return column.to_numpy()
    if column.dtype.kind == "O" and column.dtype.name not in ("category", "str", "string"):
        # pandas cannot hash cells such as lists, which the table reader also receives as text.
        column = pandas.Series([str(cell) for cell in column], dtype=object)
    return pandas.util.hash_pandas_object(column, index=False).to_numpy().view(np.float64)


class ChangeDetector:
    """Compares the fingerprints of the partitions in each pass with those of the first pass."""

    def __init__(self) -> None:
        self._expected_hashes: list[int] = []
        self._first_pass: Sequence[Fingerprint] = ()
        self._reordered_index: int | None = None
        self._requires_stable_order = False

    def get_expected_hash(self, index: int) -> int | None:
        """Returns the order-independent hash of a partition, or None before the first pass."""
        return self._expected_hashes[index] if self._expected_hashes else None

    def expect_rows(self, fingerprints: Sequence[Fingerprint]) -> None:
        """Requires the rows of an earlier computation in each pass, in any order."""
        self._expected_hashes = [unordered for unordered, _ in fingerprints]

    def check_pass(self, fingerprints: Sequence[Fingerprint]) -> None:
        """Raises ValueError if any rows changed, or if their order did and must be stable."""
        if not self._expected_hashes:
            self.expect_rows(fingerprints)
        self._first_pass = self._first_pass or fingerprints
        for index, current in enumerate(fingerprints):
            if current[0] != self._expected_hashes[index]:
                reject_changed_partition(index)
            if current != self._first_pass[index] and self._reordered_index is None:
                self._reordered_index = index
        self._check_order()

    def require_stable_order(self) -> None:
        """Rejects a change of row order in the passes so far, and in later ones."""
        self._requires_stable_order = True
        self._check_order()

    def _check_order(self) -> None:
        if self._requires_stable_order and self._reordered_index is not None:
            raise ValueError(
                f"partition {self._reordered_index}: its row order differs between computations, "
                f"but that order decides which rows are held out; {_PERSIST_HINT}"
            )
