"""Each kind of Dask collection as input, on the local scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gradfit

pytestmark = pytest.mark.filterwarnings("error:Dask currently has limited support")


def make_dask_frame(X):
    return dd.from_pandas(pd.DataFrame(X), 3)


def make_array_with_unknown_chunks(X):
    array = da.from_array(X, (70, 2))
    return array[array[:, 0] < 99][:, array.std(axis=0) > 0]


CONVERTERS = {
    "chunks of columns": lambda X: da.from_array(X, ((0, 100, 0, 200), 2)),
    "unknown sizes": make_array_with_unknown_chunks,
    "sparse": lambda X: da.from_array(X, (100, 2)).map_blocks(sparse.csc_array),
    "frame": make_dask_frame,
    "nullable frame": lambda X: make_dask_frame(X).astype("Float64"),
    "Arrow frame": lambda X: make_dask_frame(X).astype("double[pyarrow]"),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_each_collection_type_matches_local_fit(convert, make_problem):
    X, y = make_problem(gradfit.Ridge())
    local, rechunked_y = gradfit.Ridge().fit(X, y), da.from_array(y, ((0, 77, 223),))
    assert_allclose(gradfit.Ridge().fit(convert(X), rechunked_y).coef_, local.coef_)
    assert_allclose(local.predict(convert(X)).compute(), local.predict(X))
    assert local.score(convert(X), rechunked_y) == pytest.approx(local.score(X, y))


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("dtype", ["Int64", "boolean", "int64[pyarrow]", "category", "str"])
def test_labels_keep_their_dtype(dtype, is_local, make_problem):
    X, y = make_problem(gradfit.LogisticRegression())
    labels = pd.Series(y).astype(dtype)
    target = labels if is_local else dd.from_pandas(pd.Series(y), 4).astype(dtype)
    model = gradfit.LogisticRegression().fit(make_dask_frame(X), target)
    assert_array_equal(model.classes_, np.unique(np.asarray(labels)), strict=True)
    assert_allclose(model.coef_, gradfit.LogisticRegression().fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (pd.Series([*range(49), np.nan] * 6), "NaN"),
        (pd.Series([*range(49), 50.5] * 6), "continuous"),
        (pd.Series(["a", "b", None] * 100), "missing"),
    ],
)
def test_invalid_label_is_rejected(labels, message, make_problem):
    X, _ = make_problem(gradfit.Ridge())
    with pytest.raises(ValueError, match=message):
        gradfit.LogisticRegression().fit(make_dask_frame(X), dd.from_pandas(labels, 2))


def test_fused_partitions_stay_aligned(make_problem, tmp_path):
    X, y = make_problem(gradfit.Ridge(), column_count=30)
    dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 20).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    actual = gradfit.Ridge().fit(frame[[f"x{j}" for j in range(20)]], frame.y)
    assert_allclose(actual.coef_, gradfit.Ridge().fit(X[:, :20], y).coef_)


def test_sums_accumulate_in_float64(make_problem):
    X, y = make_problem(gradfit.Ridge())
    y, weights = (y + 1e6).astype(np.float32), np.full(len(y), 999, np.float16)
    actual, local = (
        gradfit.Ridge(1e5).fit(features, y, weights) for features in (make_dask_frame(X), X)
    )
    assert_allclose(actual.coef_, local.coef_)
    assert local.score(make_dask_frame(X), y) == pytest.approx(local.score(X, y.astype(float)))


def test_score_edge_cases_match_local_score(make_problem):
    X, y = make_problem(gradfit.Ridge())
    model = gradfit.Ridge().fit(X, y)
    assert model.score(make_dask_frame(X), np.ones(len(y))) == 0
    for invalid_y, message in ((np.column_stack([y, y]), "2 targets"), (y * np.nan, "NaN")):
        with pytest.raises(ValueError, match=message):
            model.score(make_dask_frame(X), invalid_y)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize(
    "model", [gradfit.LogisticRegression(), gradfit.SGDClassifier("log_loss")], ids=str
)
def test_prediction_is_lazy_and_unaffected_by_later_refit(model, method, make_problem):
    X, y = make_problem(model)
    expected, tasks = getattr(model.fit(X, y), method)(X), []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        lazy = getattr(model, method)(make_dask_frame(X))
    assert not tasks
    model.intercept_ += 5
    model.fit(X, 1 - y)
    assert_allclose(lazy.compute(), expected)


def test_pure_tasks_of_different_models_do_not_collide(make_problem):
    X, y = make_problem(gradfit.Ridge())
    array = da.from_array(X, 100)
    with dask.config.set(delayed_pure=True):
        predictions, negated_predictions = (
            gradfit.Ridge().fit(array, target).predict(array) for target in (y, -y)
        )
        assert_allclose((predictions + negated_predictions).compute(), 0, atol=1e-12)


def test_series_is_rejected_as_table():
    with pytest.raises(TypeError, match="not a table"):
        gradfit.fit(make_dask_frame(np.eye(3))[0])
