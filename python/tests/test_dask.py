"""Fits on two Dask worker processes, connected over loopback, match local fits."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.delayed import delayed
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.base import clone

import gradfit
from gradfit import _distributed

PARTITION_SIZES = (700, 0, 1, 2299, 3000)


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        yield client


def sort_and_partition(X, y):
    """Returns Dask arrays sorted by `y`, so that most classifier partitions have one class."""
    order = y.argsort()
    return da.from_array(X[order], (PARTITION_SIZES, -1)), da.from_array(
        y[order], (PARTITION_SIZES,)
    )


def test_fit_on_local_scheduler_matches_in_memory_fit(make_problem):
    X, y = make_problem(gradfit.Ridge(), row_count=sum(PARTITION_SIZES))
    assert_allclose(
        gradfit.Ridge().fit(*sort_and_partition(X, y)).coef_, gradfit.Ridge().fit(X, y).coef_, 1e-6
    )


@pytest.mark.parametrize(
    "estimator",
    [
        gradfit.LogisticRegression(),
        gradfit.LogisticRegression(C=0.01, l1_ratio=1, class_weight="balanced"),
        gradfit.LinearRegression(),
        gradfit.Ridge(),
        gradfit.Lasso(0.05),
        gradfit.PoissonRegressor(),
        gradfit.GDRegressor(max_iter=500),
    ],
    ids=str,
)
def test_distributed_estimators_match_local_fit(client, make_problem, estimator):
    X, y = make_problem(estimator, row_count=sum(PARTITION_SIZES))
    local, arrays = clone(estimator).fit(X, y), sort_and_partition(X, y)
    actual = clone(estimator).fit(*arrays)
    assert_allclose(actual.coef_, local.coef_, atol=1e-5)
    predicted = actual.predict(arrays[0])
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), actual.predict(arrays[0].compute()), atol=1e-12)


def test_distributed_weighted_softmax_matches_local_fit_and_score(client, make_problem):
    X, y = make_problem(gradfit.Ridge(), row_count=sum(PARTITION_SIZES))
    arrays = sort_and_partition(X, np.array(["a", "b", "c"])[np.digitize(y, [0, 1])])
    X, y = (array.compute() for array in arrays)
    weights = 1 + np.arange(len(y)) % 3
    actual, local = (gradfit.LogisticRegression().fit(*data, weights) for data in (arrays, (X, y)))
    assert_allclose(actual.coef_, local.coef_, atol=1e-5)
    assert actual.score(*arrays) == actual.score(X, y)


@pytest.mark.parametrize("options", [{}, {"stats": True}, {"test_size": 0.25}], ids=str)
def test_frame_with_level_in_one_partition_matches_local_fit(client, make_problem, options):
    X, y = make_problem(gradfit.LogisticRegression(), row_count=sum(PARTITION_SIZES))
    table = pd.DataFrame(X).add_prefix("x").assign(town=np.where(X[:, 0] > 0, "Ayr", "Bath"), y=y)
    table.loc[len(y) - 400 :, "town"] = "Cork"
    ends = np.cumsum(PARTITION_SIZES)
    partitions = [
        delayed(table[end - size : end]) for end, size in zip(ends, PARTITION_SIZES, strict=True)
    ]
    frame = dd.from_delayed(partitions, table[:0])
    actual, local = (gradfit.fit(data, "y", **options) for data in (frame, table))
    assert list(actual.coefficients) == list(local.coefficients)
    assert actual.info["objective"] == pytest.approx(local.info["objective"], rel=1e-9)
    assert (actual.predict(frame).compute() == actual.predict(table)).all()
    assert actual.score(frame)["log_loss"] == pytest.approx(actual.score(table)["log_loss"])


@pytest.mark.parametrize(
    "estimator",
    [
        gradfit.SGDRegressor(),
        gradfit.RidgeCV(),
        gradfit.LassoCV(),
        gradfit.GDRegressor(batch_size=8),
    ],
    ids=str,
)
def test_unsupported_estimators_reject_dask_input(client, make_problem, estimator):
    with pytest.raises((TypeError, ValueError), match="cluster"):
        estimator.fit(*sort_and_partition(*make_problem(estimator, row_count=sum(PARTITION_SIZES))))


@pytest.mark.parametrize("partition_count", [1, 4, 9])
def test_column_type_is_inferred_from_all_partitions(partition_count):
    row_indices = np.arange(400)
    table = pd.DataFrame(
        {
            "code": [f"{k}" if k < 99 else f"A{k % 40}" for k in row_indices],
            "counter": row_indices,
            "batch_row": row_indices % 100,
            "y": np.sin(row_indices),
        }
    )
    columns = gradfit.fit(dd.from_pandas(table, partition_count)).info["columns"]
    assert [column.get("note", "")[:6] for column in columns] == ["mixes ", "looks ", ""]
    table["code"] = [f"{k}" if k < 300 else "unknown" for k in row_indices]
    with pytest.raises(ValueError, match="'unknown' is not a number"):
        gradfit.fit(dd.from_pandas(table, partition_count))


def test_nan_in_partition_is_rejected(client, make_problem):
    X, y = make_problem(gradfit.Ridge(), row_count=sum(PARTITION_SIZES))
    X[y.argmax(), 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        gradfit.Ridge().fit(*sort_and_partition(X, y))


def test_fit_is_unchanged_by_killed_worker(client, make_problem, monkeypatch):
    arrays = sort_and_partition(
        *make_problem(gradfit.LogisticRegression(), row_count=sum(PARTITION_SIZES))
    )
    expected = gradfit.LogisticRegression().fit(*arrays)
    original_reduce, requests = _distributed.DaskTransport.reduce_arrays, []

    def kill_worker_and_reduce(transport, request):
        requests.append(request)
        if len(requests) == 4:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        return original_reduce(transport, request)

    monkeypatch.setattr(_distributed.DaskTransport, "reduce_arrays", kill_worker_and_reduce)
    assert (gradfit.LogisticRegression().fit(*arrays).coef_ == expected.coef_).all()
    assert len(requests) > 4
