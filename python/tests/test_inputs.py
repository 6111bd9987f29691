"""Array, sparse matrix and data frame inputs to the estimators."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gradfit

ESTIMATORS = [
    gradfit.LogisticRegression(),
    gradfit.SGDRegressor(eta0=0.01, tol=None, max_iter=2, random_state=0),
]


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_csr_with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def make_csr_with_duplicates(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


ZERO_COPY_FORMATS = {
    "float64": np.array,
    "float32": lambda X: X.astype(np.float32),
    "column-major": np.asfortranarray,
    "column-major float32": lambda X: np.asfortranarray(X, np.float32),
    "read-only": make_read_only,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "csr": sparse.csr_matrix,
    "csr float32": lambda X: sparse.csr_array(X, dtype=np.float32),
    "csr int64": make_csr_with_int64_indices,
}
COPIED_FORMATS = {
    "list": np.ndarray.tolist,
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": make_unaligned,
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "csr with duplicates": make_csr_with_duplicates,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("input_format", ZERO_COPY_FORMATS | COPIED_FORMATS)
def test_every_format_gives_same_model_and_is_not_modified(estimator, input_format, make_problem):
    X, y = make_problem(estimator)
    X = np.round(2 * X)
    features = (ZERO_COPY_FORMATS | COPIED_FORMATS)[input_format](X)
    stored_count = features.nnz if sparse.issparse(features) else None
    model, expected = clone(estimator).fit(features, y), clone(estimator).fit(X, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-12)
    assert_allclose(model.predict(features), expected.predict(X), atol=1e-10)
    assert_array_equal(features.toarray() if stored_count else np.asarray(features, dtype=float), X)
    assert not stored_count or features.nnz == stored_count


@pytest.mark.parametrize("input_format", [*ZERO_COPY_FORMATS, "memory-mapped"])
def test_features_are_not_copied(input_format, make_problem, tmp_path):
    model = gradfit.LogisticRegression()
    X, y = make_problem(model, row_count=5000, column_count=100)
    np.save(tmp_path / "X.npy", X)
    features = (
        ZERO_COPY_FORMATS[input_format](X)
        if input_format in ZERO_COPY_FORMATS
        else np.load(tmp_path / "X.npy", mmap_mode="r")
    )
    tracemalloc.start()
    model.fit(features, y).predict(features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_feature_names_and_labels(frame_type):
    table = frame_type(
        {"a": [1, 2, 3, 4], "b": [0.5, 0.1, 0.2, 0.9], "y": ["no", "no", "yes", "yes"]}
    )
    model = gradfit.LogisticRegression().fit(table[["a", "b"]], table["y"])
    assert list(model.feature_names_in_) == ["a", "b"]
    assert list(model.predict(table[["a", "b"]])) == list(table["y"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])


def test_invalid_value_error_includes_index(make_problem):
    model = gradfit.Ridge()
    X, y = make_problem(model)
    model.fit(X, y)
    X[17, 3] = np.nan
    for features in (X, sparse.csr_array(X)):
        with pytest.raises(ValueError, match=r"X\[17, 3\] is NaN"):
            clone(model).fit(features, y)
        with pytest.raises(ValueError, match=r"X\[17, 3\] is NaN"):
            model.predict(features)
    with pytest.raises(ValueError, match=r"sample_weight\[1\] is negative"):
        model.fit([[0], [1]], [0, 1], [1, -1])


def test_corrupt_sparse_matrix_is_rejected():
    X = sparse.csr_array(np.eye(3))
    X.indices[2] = 1000
    with pytest.raises(ValueError, match="row index 2"):
        gradfit.Ridge().fit(X, [1, 2, 3])
