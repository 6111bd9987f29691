"""SGD skips the empty columns of a wide sparse matrix without changing any result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import gradfit

COLUMN_COUNT = 50_000
USED_COLUMN_INDICES = np.sort(
    np.random.default_rng(0).choice(np.arange(1, COLUMN_COUNT), 400, replace=False)
)

ESTIMATORS = [
    gradfit.SGDClassifier(),
    gradfit.SGDClassifier(loss="log_loss", penalty="elasticnet", alpha=0.01, average=True),
    gradfit.SGDRegressor(learning_rate="constant", alpha=0.1, average=10),
    gradfit.SGDRegressor(penalty="l1", alpha=0.01),
]


def scatter_columns(X):
    """Returns a wide matrix with the columns of `X` at `USED_COLUMN_INDICES`."""
    return sparse.csr_matrix(
        (X.data, USED_COLUMN_INDICES[X.indices], X.indptr), (X.shape[0], COLUMN_COUNT)
    )


def make_sparse_data(row_count=240):
    X = sparse.random(
        row_count, len(USED_COLUMN_INDICES), density=0.01, format="csr", random_state=0
    )
    return X, np.arange(row_count) % 3


def assert_same_model(wide, compact):
    assert_allclose(wide.coef_[..., USED_COLUMN_INDICES], compact.coef_, atol=1e-12)
    assert_allclose(wide.intercept_, compact.intercept_, atol=1e-12)
    assert np.count_nonzero(wide.coef_) == np.count_nonzero(compact.coef_) > 0


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_empty_columns_do_not_affect_fit_or_partial_fit(estimator):
    X, y = make_sparse_data()
    compact = clone(estimator).set_params(random_state=0, max_iter=3, tol=None)
    wide = clone(compact)
    assert_same_model(wide.fit(scatter_columns(X[:60]), y[:60]), compact.fit(X[:60], y[:60]))
    for row_slice in slice(60, 120), slice(60, 120), slice(120, 240):
        wide = pickle.loads(pickle.dumps(wide))
        wide.partial_fit(scatter_columns(X[row_slice]), y[row_slice])
        assert_same_model(wide, compact.partial_fit(X[row_slice], y[row_slice]))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize("dense_batch_index", [0, 1])
def test_partial_fit_accepts_mixed_dense_and_sparse_batches(
    estimator, dense_batch_index, monkeypatch
):
    X, y = make_sparse_data(60)
    classes = {"classes": [0, 1, 2]} if is_classifier(estimator) else {}

    def fit_batches():
        model = clone(estimator).set_params(random_state=0)
        for k, row_slice in enumerate([slice(0, 20), slice(20, 40), slice(40, 60)]):
            batch = scatter_columns(X[row_slice])
            model.partial_fit(
                batch.toarray() if k == dense_batch_index else batch, y[row_slice], **classes
            )
        return model.coef_

    coefficients_with_skipping = fit_batches()
    monkeypatch.setattr("gradfit._estimators.used_columns._MIN_COLUMN_COUNT", np.inf)
    assert_allclose(coefficients_with_skipping, fit_batches(), atol=1e-12)


def test_modified_coefficient_of_empty_column_decays():
    X, y = make_sparse_data(10)
    model = gradfit.SGDRegressor(learning_rate="constant", eta0=0.1, alpha=0.5)
    model.partial_fit(scatter_columns(X), y).coef_[USED_COLUMN_INDICES[0] - 1] = 2
    assert model.partial_fit(scatter_columns(X), y).coef_[
        USED_COLUMN_INDICES[0] - 1
    ] == pytest.approx(2 * 0.95**10)


def test_class_with_zero_weight_in_batch_keeps_coefficients_after_pickling():
    X, y = make_sparse_data(60)
    compact = gradfit.SGDClassifier(class_weight={0: 0, 1: 1, 2: 1}, random_state=0)
    wide = clone(compact)
    for model, features in (wide, scatter_columns(X)), (compact, X):
        before = model.partial_fit(features[:20], y[:20], [0, 1, 2]).coef_[0].copy()
        vars(model).update(vars(pickle.loads(pickle.dumps(model))))
        assert_array_equal(model.partial_fit(features[21:40:3], y[21:40:3]).coef_[0], before)
        model.partial_fit(features[40:], y[40:])
    assert_same_model(wide, compact)


def test_messages_use_original_column_indices():
    X = scatter_columns(sparse.csr_matrix(np.eye(len(USED_COLUMN_INDICES))[[7, 7, 9, 9]]))
    with pytest.warns(
        ConvergenceWarning, match=f"columns ({USED_COLUMN_INDICES[7]}|{USED_COLUMN_INDICES[9]}),"
    ):
        gradfit.SGDClassifier(loss="log_loss", penalty=None).fit(X, [0, 0, 1, 1])
    X.data[2] = np.nan
    with pytest.raises(ValueError, match=rf"X\[2, {USED_COLUMN_INDICES[9]}\] is NaN"):
        gradfit.SGDClassifier().fit(X, [0, 0, 1, 1])


@pytest.mark.parametrize("index", [-1, COLUMN_COUNT])
def test_out_of_range_column_index_is_rejected(index):
    X = scatter_columns(sparse.csr_matrix(np.eye(len(USED_COLUMN_INDICES))[:2]))
    X.indices[1] = index
    with pytest.raises(ValueError, match="column"):
        gradfit.SGDRegressor().fit(X, [0, 1])


def test_all_zero_matrix_fits_intercept():
    model = gradfit.SGDRegressor().partial_fit(
        sparse.csr_matrix((50, COLUMN_COUNT)), np.full(50, 3.0)
    )
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx([3])
