"""The device option in a build without CUDA, with a stand-in for an array on a GPU."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone

import gradfit

X = np.arange(12.0).reshape(6, 2) ** 2
Y = np.array([0, 1, 0, 1, 1, 0])
UNAVAILABLE = "no CUDA back end|no CUDA GPU is usable"


class StreamRequestedError(Exception):
    pass


class DeviceArray:
    def __init__(self, shape, dtype):
        self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        raise StreamRequestedError(stream)


@pytest.mark.parametrize(
    "name",
    [
        *("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"),
        *("LogisticRegression", "LogisticRegressionCV", "PoissonRegressor", "TweedieRegressor"),
        *("GDRegressor", "GDClassifier"),
    ],
)
def test_estimator_never_falls_back_to_the_cpu(name):
    estimator = clone(getattr(gradfit, name)(device="cuda"))
    with pytest.raises(ValueError, match=UNAVAILABLE):
        estimator.fit(X, Y)


def test_several_targets_and_tables_never_fall_back_to_the_cpu():
    with pytest.raises(ValueError, match=UNAVAILABLE):
        gradfit.Ridge(device="cuda").fit(X, X)
    table = pd.DataFrame({"x": X[:, 0], "y": X[:, 1]})
    with pytest.raises(ValueError, match=UNAVAILABLE):
        gradfit.fit(table, device="cuda")
    with pytest.raises(TypeError, match="device"):
        gradfit.fit(table).predict(table, device="cuda")


@pytest.mark.parametrize("labels", [["a", "b"], [False, True], [3, 7]])
def test_arrow_labels_are_not_taken_for_an_array_on_gpu(labels):
    y = np.take(labels, Y)
    model = gradfit.LogisticRegression().fit(X, pa.array(y))
    assert model.score(X, pa.array(y)) == gradfit.LogisticRegression().fit(X, y).score(X, y)


def test_array_on_gpu_is_requested_for_the_legacy_default_stream():
    with pytest.raises(StreamRequestedError, match=r"^1$"):
        gradfit.Ridge(device="cuda").fit(DeviceArray((6, 2), "float32"), Y)


@pytest.mark.parametrize(
    ("estimator", "array", "message"),
    [
        (gradfit.Ridge(device="cuda"), DeviceArray((6, 2), "float16"), "float64, not float16"),
        (gradfit.Ridge(device="cuda"), DeviceArray((6,), "float32"), "give a 2-D array"),
        (gradfit.RidgeCV(), DeviceArray((6, 2), "float32"), "RidgeCV does not run on a GPU"),
        (gradfit.SGDRegressor(), DeviceArray((6, 2), "float32"), "copy X to the host"),
    ],
)
def test_unsupported_array_on_gpu_names_the_fix(estimator, array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimator.fit(array, Y)
