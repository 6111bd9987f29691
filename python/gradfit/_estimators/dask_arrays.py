"""Support for Dask collections in the estimators. X, y and the weights stay on the workers.

Dask optimizes each collection separately, which gives X and y their own copies of a shuffle that
they share, with different row orders. Therefore no graph here is optimized, even that of
a single array, since a cluster would confuse the fused and unfused tasks that share a key.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.delayed import delayed
from dask.task_spec import Alias
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gradfit._distributed import DaskTransport, is_distributed
from gradfit._fingerprints import ChangeDetector, fingerprint_arrays, reject_changed_partition
from gradfit._tables import is_dask


class PartitionedMatrix:
    """Replaces `_core.Matrix` for a Dask collection, and partitions other arrays like its rows."""

    def __init__(self, estimator: Any, X: Any, *, reset: bool) -> None:
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got {X.ndim}D array instead; reshape it.")
        # While this is referenced, Dask reuses its nodes for y, with the same random seeds.
        self._lowered = X.expr.lower_completely() if hasattr(X, "columns") else None
        self.X = _convert_to_dask_array(X, numeric=True)
        if np.isnan(self.X.shape[1]):
            self.X = _resolve_chunk_sizes(self.X)
        self.X, self.columns = self.X.rechunk({1: -1}), self.X.shape[1]
        if self.columns == 0:
            raise ValueError("X has no columns; at least one is required.")
        empty_table = X._meta if hasattr(X, "columns") else np.empty((0, self.columns))
        validate_data(estimator, empty_table, reset=reset, skip_check_array=True)

    @cached_property
    def rows(self) -> int:
        """The row count. It is computed lazily, since it may take a pass that prediction avoids."""
        self.X = _resolve_chunk_sizes(self.X)
        if self.X.shape[0] == 0:
            raise ValueError("X has no rows; at least one is required.")
        return int(self.X.shape[0])

    def align_array(
        self, values: Any, name: str, *, multi_output: bool = False, numeric: bool = False
    ) -> Any:
        """Returns ``values`` as a Dask array with the row partitions of X.

        It must have one value per row or, with ``multi_output``, one row of values. ``name`` is
        used in error messages.
        """
        array: Any = (
            _resolve_chunk_sizes(_convert_to_dask_array(values, numeric=numeric))
            if is_dask(values)
            else np.asarray(values)
        )
        if array.ndim == 0 or array.shape[0] != self.rows:
            for collection in filter(is_dask, (self.X, array)):
                _check_row_counts(collection)
            raise ValueError(f"X has {self.rows} rows, but {name} has the shape {array.shape}.")
        if array.shape[1:] == (1,) and not multi_output:
            array = array[:, 0]
        if array.ndim > 1 + multi_output:
            raise ValueError(f"{name} should be a 1d array, got an array of shape {array.shape}.")
        chunks = (self.X.chunks[0], *array.shape[1:])
        return array.rechunk(chunks) if is_dask(array) else da.from_array(array, chunks)

    def align_floats(self, values: Any, name: str, *, multi_output: bool = False) -> Any:
        """Calls `align_array` and casts to float64, since Dask sums in an array's own type.

        The C++ library validates the values.
        """
        return self.align_array(values, name, multi_output=multi_output, numeric=True).astype(
            np.float64
        )

    def make_transport(self, y: Any, weights: Any, offsets: Any) -> DaskTransport:
        """Returns a transport whose partitions are tuples of X, y, weights and offsets."""
        arrays = (y, weights, offsets)
        # A cluster computes each partition once, and only a second computation can show that X and
        # y come in independent orders.
        expected_fingerprints = (
            _compute_unoptimized(self._fingerprint_partitions(arrays)) if is_distributed() else []
        )
        transport = DaskTransport(self._join_partitions(arrays), fingerprint_arrays)
        transport.change_detector.expect_rows(expected_fingerprints)
        return transport

    def compute_if_unchanged(self, results: Sequence[Any], arrays: Sequence[Any]) -> Any:
        """Computes ``results``, and checks that each row of X keeps its values in ``arrays``."""
        change_detector = ChangeDetector()
        change_detector.expect_rows(_compute_unoptimized(self._fingerprint_partitions(arrays)))
        values, fingerprints = _compute_unoptimized([results, self._fingerprint_partitions(arrays)])
        change_detector.check_pass(fingerprints)
        return values

    def _join_partitions(self, arrays: Sequence[Any]) -> list[Any]:
        """Returns a delayed tuple of float arrays for each partition: X, then ``arrays``."""
        blocks = [
            [None] * self.X.numblocks[0] if array is None else _get_blocks(array)
            for array in (self.X, *arrays)
        ]
        # Each call creates new keys, since a cluster could otherwise return the previous results.
        return [
            delayed(_convert_to_floats, pure=False)(*parts) for parts in zip(*blocks, strict=True)
        ]

    def _fingerprint_partitions(self, arrays: Sequence[Any]) -> Any:
        partitions = enumerate(self._join_partitions(arrays))
        return delayed([delayed(fingerprint_arrays)(k, part) for k, part in partitions])


def _compute_unoptimized(collections: Any) -> Any:
    """Computes a collection, or nested lists of them, in one graph."""
    return dask.compute(collections, optimize_graph=False)[0]


def _get_blocks(array: Any) -> Any:
    return array.to_delayed(optimize_graph=False).ravel()


def _convert_to_dask_array(values: Any, *, numeric: bool) -> Any:
    """Converts a Dask frame or series to a Dask array. ``numeric`` casts it to floats."""
    if isinstance(values, da.Array):
        return values
    # Dask's own conversion makes objects of pandas' nullable, Arrow and categorical types.
    types = np.atleast_1d(values.dtypes)
    if numeric and not all(dtype in (np.float32, np.float64) for dtype in types):
        values = values.astype(np.float64)
    # Dask's `to_dask_array` would optimize the graph.
    partitions = values.to_delayed(optimize_graph=False)
    name = f"asarray-{tokenize(partitions[0].key)}"
    meta = np.asarray(values._meta)
    # A `.loc` slice has aliases with a wrong key, which only the optimizer would correct.
    graph = {
        key: Alias(key, task.target) if isinstance(task, Alias) else task
        for key, task in partitions[0].dask.items()
    }
    graph |= {
        (name, index, *[0] * (meta.ndim - 1)): (np.asarray, partition.key)
        for index, partition in enumerate(partitions)
    }
    chunks = ((np.nan,) * len(partitions), *((size,) for size in meta.shape[1:]))
    return da.Array(graph, name, chunks, meta=meta)


def _resolve_chunk_sizes(array: Any) -> Any:
    """Returns ``array`` with known chunk sizes, which takes a pass if any is unknown."""
    if not np.isnan(array.shape).any():
        return array
    return da.Array(array.dask, array.name, _compute_chunks(array), meta=array._meta)


def _compute_chunks(array: Any) -> tuple[tuple[int, ...], ...]:
    """Returns the chunk sizes. Dask's ``compute_chunk_sizes`` would optimize the graph."""
    shapes = _compute_unoptimized([delayed(np.shape)(block) for block in _get_blocks(array)])
    grid = np.reshape(shapes, (*array.numblocks, array.ndim))
    return tuple(
        tuple(np.moveaxis(grid[..., axis], axis, 0).reshape(count, -1)[:, 0].tolist())
        for axis, count in enumerate(array.numblocks)
    )


def _check_row_counts(array: Any) -> None:
    """Raises ValueError if a partition's row count differs from its recorded chunk size."""
    counts = _compute_chunks(array)[0]
    for index, (expected, actual) in enumerate(zip(array.chunks[0], counts, strict=True)):
        if actual != expected:
            reject_changed_partition(index)


def _convert_to_floats(X: Any, *vectors: Any) -> tuple[Any, ...]:
    # Arrays received over the network may be unaligned, and would then be copied in every pass.
    X = X.tocsr() if sparse.issparse(X) else np.require(np.asarray(X), None, "A")
    X = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
    return X, *(
        None if array is None else np.require(array, np.float64, ["C", "A"]) for array in vectors
    )


def find_classes(y: Any) -> Any:
    """Returns the sorted distinct labels of the Dask array ``y``."""
    block_classes = _compute_unoptimized(
        [delayed(_find_unique_labels)(block) for block in _get_blocks(y)]
    )
    # An empty partition may have a different dtype.
    return _find_unique_labels(np.concatenate([array for array in block_classes if len(array)]))


def _find_unique_labels(labels: Any) -> Any:
    """Returns the sorted distinct ``labels``, and rejects missing and continuous ones."""
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError(
            "y has a missing label, or mixes text and numbers; give every row a label of one type."
        ) from None
    if classes.dtype.kind in "fO":
        assert_all_finite(classes, input_name="y")
    if classes.dtype.kind == "f" and len(
        non_integer_labels := classes[classes != np.floor(classes)]
    ):
        check_classification_targets(non_integer_labels)
    return classes


def find_class_indices(y: Any, classes: Any) -> Any:
    return y.map_blocks(classes.searchsorted, meta=np.empty(0, np.intp))


def sum_class_weights(class_indices: Any, weights: Any, class_count: int) -> Any:
    factors = 1 if weights is None else weights
    return np.array(
        _compute_unoptimized([((class_indices == k) * factors).sum() for k in range(class_count)])
    )


def compute_sum(array: Any) -> float:
    return float(_compute_unoptimized(array.sum()))


def map_partitions(method: Callable[..., Any], x: PartitionedMatrix, *arrays: Any) -> Any:
    """Applies ``method`` lazily to each partition of ``x`` and ``arrays``; returns a Dask array."""
    example = method(np.zeros((1, x.columns)), *(np.zeros(1) for _ in arrays))
    empty_result = example[:0]

    def apply_method(X: Any, *vectors: Any) -> Any:
        return method(X, *vectors) if X.shape[0] else empty_result

    task = delayed(apply_method)
    blocks = zip(*map(_get_blocks, (x.X, *arrays)), strict=True)
    parts = [
        da.from_delayed(task(*block), (row_count, *empty_result.shape[1:]), meta=empty_result)
        for block, row_count in zip(blocks, x.X.chunks[0], strict=True)
    ]
    return da.concatenate(parts)


def compute_mean(values: Any, weights: Any) -> Any:
    return (
        values.mean(axis=0)
        if weights is None
        else (values.T * weights).sum(axis=-1) / weights.sum()
    )


def compute_mse_and_variance(x: PartitionedMatrix, y: Any, predicted: Any, weights: Any) -> Any:
    """Returns the weighted mean squared error and the weighted variance of each target."""
    y, predicted = (array[:, None] if array.ndim == 1 else array for array in (y, predicted))
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} targets, but the model has {predicted.shape[1]}.")
    errors = x.compute_if_unchanged(
        [
            compute_mean((y - reference) ** 2, weights)
            for reference in (predicted, compute_mean(y, weights))
        ],
        (y, weights),
    )
    assert_all_finite(np.array(errors), input_name="y")
    return errors
