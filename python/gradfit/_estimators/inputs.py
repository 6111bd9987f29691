"""Validates and converts the estimators' inputs. Features are copied only where required."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from gradfit import _core
from gradfit._devices import copy_to_host, is_on_gpu
from gradfit._matrices import make_matrix_view
from gradfit._tables import is_dask

FloatArray = NDArray[np.float64]

_FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
_UNCONVERTED_TYPES = (np.ndarray, sparse.csr_array, sparse.csr_matrix)
# The arguments of scikit-learn's `check_array` for features.
FEATURE_CONVERSION = {"accept_sparse": "csr", "dtype": _FLOAT_TYPES, "ensure_all_finite": False}


def reject_dask(X: Any, explanation: str) -> None:
    """Raises TypeError if ``X`` is a Dask collection. The message starts with ``explanation``."""
    if is_dask(X):
        raise TypeError(f"{explanation}; if the data fits in memory, pass X.compute().")


def import_dask_arrays() -> Any:
    """Imports the `dask_arrays` module on first use, since it imports Dask."""
    return import_module("gradfit._estimators.dask_arrays")


def is_partitioned(x: Any) -> bool:
    """Returns whether ``x``, a result of ``convert_features``, is a Dask array."""
    return not isinstance(x, _core.Matrix)


def convert_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Returns a `_core.Matrix` for ``X``, or a `PartitionedMatrix` for a Dask collection."""
    if is_dask(X):
        return import_dask_arrays().PartitionedMatrix(estimator, X, reset=reset)
    return make_matrix_view(validate_features(estimator, X, reset=reset))


def is_float_matrix(X: Any) -> bool:
    """Returns whether ``X`` can skip scikit-learn's checks, which take longer than a small fit."""
    return (
        type(X) in _UNCONVERTED_TYPES
        and X.ndim == 2
        and X.dtype in _FLOAT_TYPES
        and 0 not in X.shape
    )


def validate_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Returns ``X`` as a float array or CSR matrix, after checking its shape and feature names.

    The values are not scanned here: the library detects NaN and infinity in its first pass.
    """
    if (
        is_float_matrix(X)
        and "feature_names_in_" not in vars(estimator)
        and (reset or X.shape[1] == getattr(estimator, "n_features_in_", X.shape[1]))
    ):
        if reset:
            estimator.n_features_in_ = X.shape[1]
    elif is_on_gpu(X):
        if not hasattr(estimator, "device"):
            raise TypeError(
                f"{type(estimator).__name__} does not run on a GPU; copy X to the host."
            )
        if X.ndim == 2:  # The view reports any other shape.
            validate_data(estimator, X, reset=reset, skip_check_array=True)
    else:
        X = validate_data(estimator, X, reset=reset, **FEATURE_CONVERSION)
    return X


def _check_length(values: NDArray[Any], row_count: int) -> None:
    if len(values) != row_count:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{row_count}, {len(values)}]"
        )


def _require_targets(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )


def _is_1d_numeric_ndarray(values: Any) -> bool:
    return type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf"


def convert_to_doubles(values: NDArray[Any], thread_count: int | None = None) -> FloatArray:
    """Returns ``values`` as contiguous float64. A serial copy can outlast a whole fit on a GPU."""
    rows_per_thread = 1_000_000  # Fewer take less time than starting a thread.
    if len(values) < 2 * rows_per_thread or values.dtype == np.float64:
        return np.require(values, np.float64, ["C", "A"])
    count = min(len(values) // rows_per_thread, thread_count or _core.get_default_thread_count())
    doubles = np.empty(values.shape)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(np.copyto, np.array_split(doubles, count), np.array_split(values, count)))
    return doubles


def convert_targets(estimator: Any, y: Any, x: Any, *, multi_output: bool = False) -> Any:
    """Returns the numeric targets ``y`` as float64. ``multi_output`` allows several columns."""
    _require_targets(estimator, y)
    if is_partitioned(x):
        return x.align_floats(y, "y", multi_output=multi_output)
    row_count = x.rows
    y = copy_to_host(y)
    if not _is_1d_numeric_ndarray(y):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", estimator=estimator)
        if not multi_output:
            y = column_or_1d(y, warn=True)
    _check_length(y, row_count)
    return np.asarray(y, dtype=np.float64)


def _find_two_classes(y: Any) -> NDArray[Any] | None:
    """Returns the distinct values of ``y`` if they are two integers, which needs no sort."""
    extremes = np.array([copy_to_host(y.min()), copy_to_host(y.max())])
    low, high = extremes.tolist()
    is_binary = low != high and bool(((y == low) | (y == high)).all())
    return extremes if is_binary and float(low).is_integer() and float(high).is_integer() else None


def convert_labels(estimator: Any, y: Any, x: Any) -> tuple[Any, NDArray[Any]]:
    """Returns the validated labels ``y`` and the sorted distinct classes.

    Labels of two classes stay on the GPU if they and ``x`` are there.
    """
    _require_targets(estimator, y)
    if is_partitioned(x):
        y = x.align_array(y, "y")
        return y, import_dask_arrays().find_classes(y)
    row_count = x.rows
    is_device_vector = x.is_on_device and is_on_gpu(y) and tuple(y.shape) == (row_count,)
    if is_device_vector and (classes := _find_two_classes(y)) is not None:
        return y, classes
    y = copy_to_host(y)
    if not _is_1d_numeric_ndarray(y):
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    _check_length(y, row_count)
    if _is_1d_numeric_ndarray(y):
        if (classes := _find_two_classes(y)) is not None:
            return y, classes
        if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < row_count / 2:
            return y, np.flatnonzero(np.bincount(y.astype(np.intp, copy=False))).astype(y.dtype)
    check_classification_targets(y)
    return y, np.unique(y)


def convert_vector(values: Any, name: str, row_count: int) -> FloatArray:
    """Returns ``values`` as ``row_count`` finite floats. ``name`` is used in error messages."""
    vector: FloatArray = check_array(
        copy_to_host(values), ensure_2d=False, dtype=np.float64, order="C", input_name=name
    )
    if vector.shape != (row_count,):
        raise ValueError(f"{name}.shape == {vector.shape}, expected {(row_count,)}!")
    return vector


def convert_weights(sample_weight: Any, x: Any) -> Any:
    """Returns the validated weight of each row of ``x``, or None if there are no weights."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(x.rows, sample_weight)
    if is_partitioned(x):
        return x.align_floats(sample_weight, "sample_weight")
    weights = convert_vector(sample_weight, "sample_weight", x.rows)
    if weights.min() < 0:
        raise ValueError(f"sample_weight[{weights.argmin()}] is negative; make it 0 or more")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def convert_offsets(offset: Any, x: Any) -> Any:
    if offset is None:
        return None
    return (
        x.align_floats(offset, "offset")
        if is_partitioned(x)
        else convert_vector(offset, "offset", x.rows)
    )


def compute_class_weights(
    class_weight: Any, classes: NDArray[Any], y: NDArray[Any], weights: FloatArray | None = None
) -> FloatArray | None:
    if class_weight is None:
        return None
    return np.asarray(
        compute_class_weight(class_weight, classes=classes, y=y, sample_weight=weights), np.float64
    )


def apply_class_weights(
    class_weight: Any, classes: NDArray[Any], y: Any, class_indices: Any, weights: Any
) -> Any:
    """Returns ``weights`` multiplied by the class weight of each row."""
    if class_weight is None:
        return weights
    if not is_dask(y):
        factors = compute_class_weights(class_weight, classes, copy_to_host(y), weights)
        return multiply_weights(weights, np.take(np.asarray(factors), class_indices))
    class_totals = import_dask_arrays().sum_class_weights(class_indices, weights, len(classes))
    factors = np.asarray(compute_class_weights(class_weight, classes, classes, class_totals))
    return multiply_weights(weights, class_indices.map_blocks(factors.take, meta=factors[:0]))


def multiply_weights(weights: FloatArray | None, factors: FloatArray) -> FloatArray:
    """Returns ``weights * factors``, where None means a weight of 1 for every row."""
    return factors if weights is None else weights * factors


def compute_total_weight(weights: FloatArray | None, row_count: int) -> float:
    """Returns the sum of ``weights``, or ``row_count`` for None. It must be positive."""
    compute_sum = import_dask_arrays().compute_sum if is_dask(weights) else np.sum
    total = float(row_count if weights is None else compute_sum(weights))
    if not total > 0:
        raise ValueError(f"The rows' weights sum to {total}; make them 0 or more, and not all 0.")
    return total
