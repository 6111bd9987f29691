"""Prediction follows the current coefficients, and does no Python work for each class."""

import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gradfit


def fit_classes(class_count, column_count=3, offset=0.0):
    X = offset + np.random.default_rng(0).normal(size=(3 * class_count, column_count))
    return gradfit.LogisticRegression().fit(X, np.arange(len(X)) % class_count), X


def count_python_events(function, X):
    """Returns the number of lines, calls and returns that Python executes in ``function(X)``."""
    events = []

    def record_event(frame, event, argument):
        events.append(event)
        return record_event

    previous_tracer = sys.gettrace()
    sys.settrace(record_event)
    try:
        function(X)
    finally:
        sys.settrace(previous_tracer)
    return len(events)


@pytest.mark.parametrize("offset", [0, 1e12])
def test_python_work_does_not_depend_on_class_count(offset):
    event_counts = set()
    for class_count in (3, 40):
        model, X = fit_classes(class_count, offset=offset)
        model.predict_proba(X[:1])  # The first call fills caches.
        event_counts.add(count_python_events(model.predict_proba, X[:1]))
    assert len(event_counts) == 1


@pytest.mark.parametrize("is_sparsified", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_one_row_does_not_copy_coefficients(convert, is_sparsified):
    model, X = fit_classes(20, column_count=2000)
    expected, coefficient_bytes = X[:1] @ model.coef_.T + model.intercept_, model.coef_.nbytes
    row = convert(X[:1])
    if is_sparsified:
        model.sparsify()
    tracemalloc.start()
    try:
        margins = model.decision_function(row)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(margins, expected, strict=True)
    assert peak_bytes < coefficient_bytes / 4


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_sparsified_model_rejects_nan_in_unused_column(convert):
    model, _ = fit_classes(3)
    model.coef_[:, 1] = 0
    with pytest.raises(ValueError, match="NaN"):
        model.sparsify().predict(convert(np.array([[1, np.nan, 1]])))


def test_low_order_intercepts_follow_pickles_and_edits():
    model, X = fit_classes(4, offset=1e12)
    margins = model.decision_function(X)
    centered = gradfit.LogisticRegression().fit(X - 1e12, np.arange(len(X)) % 4)
    assert_allclose(margins, centered.decision_function(X - 1e12), atol=1e-7)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.decision_function(X), margins)

    model.coef_, model.intercept_ = model.coef_[[3, 0, 1]], model.intercept_[[3, 0, 1]]
    model.coef_[2], model.intercept_[2] = 0, 5
    assert_array_equal(model.decision_function(X)[:, :2], margins[:, [3, 0]])
    assert_array_equal(model.decision_function(X)[:, 2], 5)
