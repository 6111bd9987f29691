"""Validates an ONNX model and runs it in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

import gradfit

TOLERANCE = 1e-9  # The bound that docs/export.md states.
PUBLIC_OBJECTS = [getattr(gradfit, name) for name in gradfit.__all__]
ESTIMATORS = [
    item() for item in PUBLIC_OBJECTS if isinstance(item, type) and issubclass(item, BaseEstimator)
]


def create_session(model_bytes):
    onnx.checker.check_model(model_bytes, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")  # It lags behind new versions of Python.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_bytes, options)


def run_session(session, columns):
    """Returns the outputs by name. Each input is converted to the type that the graph declares."""
    dtypes = {"tensor(string)": object, "tensor(double)": np.float64}
    feeds = {x.name: np.asarray(columns[x.name], dtypes[x.type]) for x in session.get_inputs()}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_onnx_matches(model, table, columns=None):
    """Compares the graph on ``columns``, by default ``table``, with ``model`` on ``table``."""
    outputs = run_session(create_session(model.to_onnx()), table if columns is None else columns)
    expected = model.predict(table)
    assert outputs["prediction"].shape == expected.shape
    if expected.dtype.kind == "f":
        assert_allclose(outputs["prediction"], expected, rtol=TOLERANCE, atol=TOLERANCE)
    else:
        assert_array_equal(outputs["prediction"], expected)
    if "probabilities" in outputs:
        assert_allclose(outputs["probabilities"], model.predict_proba(table), rtol=TOLERANCE)
    return outputs
