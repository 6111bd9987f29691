"""Runs the C++ library's reductions on the partitions of a Dask collection."""

import math
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
from dask.delayed import delayed
from scipy import sparse

from gradfit import _core
from gradfit._fingerprints import (
    ChangeDetector,
    Fingerprint,
    fingerprint_table,
    reject_changed_partition,
)
from gradfit._matrices import make_matrix_view
from gradfit._tables import make_sources

_FAN_IN = 8  # Number of partial results that one task merges.
# A smaller request is embedded in each task, which saves a transfer between workers.
_MAX_INLINE_REQUEST_BYTES = 50_000
# The options under which a row's index determines whether it is held out.
_SPLIT_OPTIONS = ("test_size", "folds", "early_stopping")

_Result = TypeVar("_Result")
# A result, with the fingerprints of the partitions that it was computed from.
_Fingerprinted = tuple[_Result, list[Fingerprint]]


class DaskTransport:
    """Implements the C++ `Cluster` interface on Dask.

    A partition is a table, or a tuple of X, y, weights, offsets and optionally split identifiers.
    """

    def __init__(self, partitions: list[Any], fingerprint: Callable[..., Fingerprint]) -> None:
        """``fingerprint`` takes the index of a partition and the computed partition."""
        self._partitions = _persist_if_distributed(
            [delayed(_add_fingerprint)(fingerprint, k, part) for k, part in enumerate(partitions)]
        )
        self.change_detector = ChangeDetector()
        self._thread_count = _count_threads_per_task(len(partitions))

    def run_fit(self, fit: Callable[[], _core.Model], options: dict[str, Any]) -> _core.Model:
        """Calls ``fit``, which uses this object, and requires a stable order if it splits rows."""
        # These options determine a row's split from its values.
        has_split_column = any(options.get(name) is not None for name in ("group", "split_by"))
        has_cv = "cv" in (options.get("l1"), options.get("l2"))
        if (any(map(options.get, _SPLIT_OPTIONS)) or has_cv) and not has_split_column:
            self.change_detector.require_stable_order()
        if options.get("threads"):
            self._thread_count = min(self._thread_count, int(options["threads"]))
        model = fit()
        # The resolved options also include the defaults that the library selected.
        if any(map(model.get_option, _SPLIT_OPTIONS)) and not has_split_column:
            self.change_detector.require_stable_order()
        return model

    def reduce_arrays(self, request: bytes) -> bytes:
        """Returns the merged result of the serialized reduction ``request`` on the arrays."""
        return self._reduce(_reduce_array_partition, request)

    def reduce_tables(self, request: bytes) -> bytes:
        """Returns the merged result of the serialized reduction ``request`` on the tables."""
        return self._reduce(_reduce_table_partition, request)

    def encode_tables(self, encoding_request: bytes) -> None:
        """Replaces each table partition with its encoded arrays."""
        self._partitions = _persist_if_distributed(
            self._map_partitions(_encode_partition, delayed(encoding_request))
        )

    def _map_partitions(self, function: Callable[..., Any], message: Any) -> list[Any]:
        """Returns a delayed ``function(message, index, data, thread_count)`` per partition."""
        return [
            delayed(_run_if_unchanged)(
                function,
                message,
                k,
                part,
                self.change_detector.get_expected_hash(k),
                self._thread_count,
            )
            for k, part in enumerate(self._partitions)
        ]

    def _reduce(self, reduce_partition: Callable[..., bytes], request: bytes) -> bytes:
        """Runs ``reduce_partition`` on each partition and merges the results in a tree."""
        message = request if len(request) < _MAX_INLINE_REQUEST_BYTES else delayed(request)
        tasks = self._map_partitions(reduce_partition, message)
        while len(tasks) > _FAN_IN:
            groups = (tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN))
            tasks = [delayed(_merge_results)(message, *group) for group in groups]
        # The client does the last merge, which saves a transfer between workers.
        total, fingerprints = _merge_results(request, *dask.compute(*tasks, optimize_graph=False))
        self.change_detector.check_pass(fingerprints)
        return total


def is_distributed() -> bool:
    """Returns whether the current Dask scheduler is a `distributed` client."""
    return hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")


def _count_threads_per_task(partition_count: int) -> int:
    """Returns how many threads each partition can use without oversubscribing the scheduler's."""
    scheduler = dask.base.get_scheduler()
    if is_distributed():
        worker_thread_counts = list(scheduler.__self__.nthreads().values())
    elif scheduler is dask.local.get_sync:
        return 1
    else:
        worker_thread_counts = [
            min(
                dask.config.get("num_workers", None) or sys.maxsize,
                _core.get_default_thread_count(),
            )
        ]
    partitions_per_worker = math.ceil(partition_count / max(1, len(worker_thread_counts)))
    return max(1, int(min(worker_thread_counts, default=1)) // max(1, partitions_per_worker))


def _persist_if_distributed(partitions: list[Any]) -> list[Any]:
    """Persists ``partitions`` on a cluster, which spills or recomputes them as needed.

    A local scheduler does not persist them, since one process may lack the memory.
    """
    return list(dask.persist(*partitions, optimize_graph=False)) if is_distributed() else partitions


def _add_fingerprint(
    fingerprint: Callable[..., Fingerprint], index: int, data: Any
) -> _Fingerprinted[Any]:
    return data, [fingerprint(index, data)]


def _run_if_unchanged(
    function: Callable[..., _Result],
    message: bytes,
    index: int,
    partition: _Fingerprinted[Any],
    expected_hash: int | None,
    thread_count: int,
) -> _Fingerprinted[_Result]:
    """Calls ``function`` on a partition if its hash equals ``expected_hash``.

    The check comes first, since the library assumes the rows and classes of earlier passes.
    """
    data, fingerprints = partition
    if expected_hash not in (None, fingerprints[0][0]):
        reject_changed_partition(index)
    return function(message, index, data, thread_count), fingerprints


def _reduce_array_partition(
    request: bytes, index: int, arrays: tuple[Any, ...], thread_count: int
) -> bytes:
    X, *vectors = arrays
    aligned_vectors: list[Any] = [
        None if vector is None else np.require(vector, None, "A") for vector in vectors
    ]
    y, weights, offsets, *split_ids = aligned_vectors
    return _core.reduce_array_partition(
        request, index, make_matrix_view(X), y, weights, offsets, thread_count, *split_ids
    )


def _reduce_table_partition(request: bytes, index: int, table: Any, thread_count: int) -> bytes:
    [source] = make_sources(table)
    return _core.reduce_table_partition(request, index, source, thread_count)


def _merge_results(request: bytes, *results: _Fingerprinted[bytes]) -> _Fingerprinted[bytes]:
    total = _core.merge_results(request, [result for result, _ in results])
    return total, [fingerprint for _, fingerprints in results for fingerprint in fingerprints]


def _encode_partition(
    encoding_request: bytes, index: int, table: Any, thread_count: int
) -> tuple[Any, ...]:
    """Encodes a table partition as a tuple of X, y, weights, offsets and split identifiers."""
    [source] = make_sources(table)
    column_count, values, columns, row_starts, y, *optional_vectors = _core.encode_table(
        encoding_request, index, source, thread_count
    )
    shape = (len(y), column_count)
    X = (
        sparse.csr_matrix((values, columns, row_starts), shape)
        if len(row_starts)
        else np.reshape(values, shape)
    )
    return X, y, *(vector if len(vector) else None for vector in optional_vectors)


def get_partitions(frame: Any) -> list[Any]:
    if not hasattr(frame, "columns") or frame.ndim != 2:
        raise TypeError(
            "A Dask array or series is not a table. Pass a Dask DataFrame, or use an estimator."
        )
    return list(frame.to_delayed())


def make_table_transport(frame: Any, ignored_columns: Collection[str]) -> DaskTransport:
    return DaskTransport(
        get_partitions(frame), partial(fingerprint_table, ignored_columns=ignored_columns)
    )
