"""skl2onnx converts the estimators without any registration by the user."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skl2onnx
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gradfit

from .onnx_runner import ESTIMATORS, TOLERANCE, create_session

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# A float32 output is the rounded float64 result.
TOLERANCES = {np.float32: np.finfo(np.float32).eps, np.float64: TOLERANCE}
# A preceding step that computes in float32 adds its own rounding errors.
PIPELINE_TOLERANCE = 1e-5


def run_model(model, X):
    session = create_session(model.SerializeToString())
    if isinstance(X, pd.DataFrame):
        return session.run(None, {name: X[[name]].to_numpy() for name in X})
    return session.run(None, {session.get_inputs()[0].name: X})


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_estimator_is_converted(estimator, make_problem):
    X, y = make_problem(estimator, row_count=80)
    estimator = clone(estimator).fit(X, y)
    options = {"zipmap": False} if is_classifier(estimator) else None
    for dtype, tolerance in TOLERANCES.items():
        model = skl2onnx.to_onnx(estimator, X[:1].astype(dtype), options=options)
        outputs = run_model(model, X.astype(dtype))
        assert outputs[-1].dtype == dtype
        if hasattr(estimator, "predict_proba"):
            expected = estimator.predict_proba(X)
        elif is_classifier(estimator):
            expected = np.outer(estimator.decision_function(X), [-1, 1])
        else:
            expected = estimator.predict(X).reshape(-1, 1)
        assert_allclose(outputs[-1], expected, rtol=tolerance, atol=TOLERANCE)
        if is_classifier(estimator):
            assert_array_equal(outputs[0], estimator.predict(X))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_default_output_is_a_zipmap_of_unscaled_features(dtype):
    X, y = load_breast_cancer(return_X_y=True)
    X = X.astype(dtype)
    estimator = gradfit.LogisticRegression().fit(X, y)
    labels, maps = run_model(skl2onnx.to_onnx(estimator, X[:1]), X)
    assert_array_equal(labels, estimator.predict(X))
    expected = estimator.predict_proba(X)
    assert_allclose(pd.DataFrame(maps), expected, rtol=TOLERANCES[np.float32], atol=TOLERANCE)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({}, ["a", "b", "c"]),
        ({}, [False, True, True]),
        ({"zipmap": "columns"}, [3, 5, 9]),
        ({"zipmap": "columns"}, ["a", "b", "b"]),
        ({"zipmap": False, "nocl": True}, ["a", "b", "c"]),
        ({"zipmap": False, "raw_scores": True}, [3, 5, 9]),
        ({"zipmap": False, "raw_scores": True}, [1.0, 2.0, 2.0]),
        ({"zipmap": False, "output_class_labels": True}, ["a", "b", "c"]),
    ],
    ids=str,
)
def test_outputs_match_those_of_sklearns_estimator(options, labels):
    X, y = load_iris(return_X_y=True)
    X, y = X.astype(np.float32), np.array(labels)[y]
    estimator = gradfit.LogisticRegression().fit(X, y)
    reference = sklearn.linear_model.LogisticRegression()
    reference.coef_, reference.intercept_ = estimator.coef_, estimator.intercept_
    reference.classes_ = estimator.classes_
    models = [skl2onnx.to_onnx(x, X[:1], options=dict(options)) for x in (estimator, reference)]
    assert list(models[0].graph.output) == list(models[1].graph.output)
    for actual, expected in zip(*(run_model(model, X) for model in models), strict=True):
        pd.testing.assert_frame_equal(
            pd.DataFrame(actual), pd.DataFrame(expected), atol=PIPELINE_TOLERANCE
        )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), gradfit.LogisticRegression()),
        make_pipeline(StandardScaler(), gradfit.SGDClassifier("log_loss", random_state=0)),
        GridSearchCV(gradfit.LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    ],
    ids=["logistic", "sgd", "search"],
)
def test_meta_estimator_is_converted(estimator, dtype):
    X, y = load_iris(return_X_y=True)
    X = X.astype(dtype)
    estimator = clone(estimator).fit(X, y)
    labels, maps = run_model(skl2onnx.to_onnx(estimator, X[:1]), X)
    assert_array_equal(labels, estimator.predict(X))
    assert_allclose(pd.DataFrame(maps), estimator.predict_proba(X), atol=PIPELINE_TOLERANCE)


def test_class_defined_after_the_import_is_converted_in_an_ensemble():
    class CustomRegression(gradfit.LogisticRegression):
        pass

    X, y = load_iris(return_X_y=True)
    members = [("a", CustomRegression()), ("b", gradfit.LogisticRegression(C=0.01))]
    ensemble = VotingClassifier(members, voting="soft", flatten_transform=False).fit(X, y)
    model = skl2onnx.convert_sklearn(
        ensemble, initial_types=[("input", FloatTensorType([None, 4]))], target_opset=12
    )
    maps = run_model(model, X.astype(np.float32))[1]
    assert_allclose(pd.DataFrame(maps), ensemble.predict_proba(X), atol=PIPELINE_TOLERANCE)


def test_frame_columns_are_separate_inputs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"town": rng.choice(["a", "b", "c"], 60), "size": rng.normal(size=60)})
    table = table.assign(rooms=rng.integers(5, size=60))
    y = table["size"] + table["rooms"] + (table["town"] == "a") + rng.normal(size=60)
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    numbers = table[["size", "rooms"]]
    for estimator, X, example in [
        (gradfit.Ridge(), numbers, numbers.iloc[:, ::-1]),
        (make_pipeline(encoder, gradfit.Ridge()), table, table),
        (gradfit.TableRegressor(categorical="rooms", l2=0.01), table, table),
    ]:
        (actual,) = run_model(skl2onnx.to_onnx(estimator.fit(X, y), example), X)
        assert_allclose(actual[:, 0], estimator.predict(X), atol=PIPELINE_TOLERANCE)
    classifier = gradfit.TableClassifier().fit(table, np.where(y > 2, "high", "low"))
    labels, maps = run_model(skl2onnx.to_onnx(classifier, table), table)
    assert_array_equal(labels, classifier.predict(table))
    assert_allclose(pd.DataFrame(maps), classifier.predict_proba(table), atol=PIPELINE_TOLERANCE)


def test_unsupported_conversions_are_errors(make_problem):
    X, y = make_problem(gradfit.PoissonRegressor())
    estimator = gradfit.PoissonRegressor().fit(X, y)
    with pytest.raises(ValueError, match=r"inputs have 4 columns, .* fitted on 5"):
        skl2onnx.to_onnx(estimator, X[:1, :4])
    with pytest.raises(ValueError, match="needs target_opset=11"):
        skl2onnx.to_onnx(estimator, X[:1], target_opset=10)
    with pytest.raises(ValueError, match="fitted with an offset"):
        skl2onnx.to_onnx(estimator.fit(X, y, offset=X[:, 0]), X[:1])


def test_skl2onnx_may_be_imported_after_the_estimators():
    program = """
import sys
import numpy as np
from gradfit import Ridge
X = np.eye(3)
estimator = Ridge().fit(X, [1, 2, 3])
assert "skl2onnx" not in sys.modules
from skl2onnx import to_onnx
assert to_onnx(estimator, X[:1]).graph.output[0].name == "variable"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("has_names", [True, False])
def test_float_input_of_a_category_matches_its_level_or_is_rejected(has_names):
    def fit_levels(levels, dtype):
        X = pd.DataFrame({"x0": np.tile(levels, 20).astype(dtype)})
        X = X if has_names else X.to_numpy()
        return gradfit.TableRegressor(categorical="x0").fit(X, np.tile([1, 5, 3.5, 2], 20)), X

    estimator, X = fit_levels([0.7, 20240101, 123456789, np.nan], np.float64)
    (prediction,) = run_model(skl2onnx.to_onnx(estimator, X[:1]), X)
    assert_allclose(prediction.ravel(), estimator.predict(X), rtol=TOLERANCE)
    estimator, X = fit_levels([0.7, 1, 2, 3], np.float32)
    with pytest.raises(ValueError, match=r"level '0\.7' of the column 'x0'"):
        skl2onnx.to_onnx(estimator, X[:1])
