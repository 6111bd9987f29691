"""`TableClassifier` and `TableRegressor` are `gradfit.fit` with scikit-learn's API."""

import doctest
import pickle
import re

import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import gradfit
from gradfit import TableClassifier, TableRegressor, _core

from .onnx_runner import assert_onnx_matches

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")


@pytest.fixture
def churn(repository_root):
    """Returns X, which has an identifier, dates, categories and missing values, and y."""
    table = pd.read_csv(repository_root / "examples/churn.csv")
    return table.drop(columns="churned"), table["churned"]


def get_expected_failed_checks(estimator):
    if isinstance(estimator, TableClassifier):
        return {"check_class_weight_classifiers": "It sets n_iter_no_change without a solver."}
    reason = "The default shrinkage depends on the number of rows, not on their total weight."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [TableClassifier(), TableRegressor()], expected_failed_checks=get_expected_failed_checks
)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator_class", [TableClassifier, TableRegressor])
def test_parameters_are_the_options_of_fit(estimator_class):
    estimator = clone(estimator_class(l2="cv", ignore=["id"]).set_params(folds=3))
    parameters = estimator.get_params()
    assert {k: v for k, v in parameters.items() if v} == {"l2": "cv", "ignore": ["id"], "folds": 3}
    file_options = {"keep", "separator", "header", "encoding", "sheet"}
    assert set(_core.options) - set(parameters) == {"target", "event", *file_options}
    assert not any(hasattr(estimator_class, name) for name in parameters)
    with pytest.raises(TypeError, match="no option 'target'"):
        estimator_class(target="y")
    (example,) = doctest.DocTestFinder(recurse=False).find(estimator_class, globs={})
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.set_axis(X.index[::-1]),
        polars.from_pandas,
        lambda X: polars.from_pandas(X).lazy(),
        pyarrow.table,
        lambda X: duckdb.connect().from_df(X),
        lambda X: X.to_dict("list"),
        lambda X: X.to_dict("records"),
        lambda X: X.to_numpy(object),
        lambda X: X.to_numpy(object).tolist(),
    ],
)
def test_each_table_type_gives_the_model_of_fit(convert, churn):
    X, y = churn[0].drop(columns="id"), churn[1]
    expected = gradfit.fit(X.assign(y=y), "y").predict_proba(X)
    estimator = TableClassifier().fit(convert(X), y)
    assert estimator.n_features_in_ == X.shape[1]
    assert_array_equal(estimator.predict_proba(convert(X)), expected)
    assert_array_equal(estimator.predict_proba(X), expected)
    assert_array_equal(estimator.predict_proba(X.to_numpy(object)), expected)


def test_named_columns_are_matched_by_name(churn):
    X, y = churn
    estimator = TableClassifier(ignore="id").fit(X, y)
    assert list(estimator.feature_names_in_) == list(X)
    assert estimator.model_.info["target"] == "churned"
    assert_array_equal(estimator.predict(X.iloc[:, :0:-1].assign(extra=1)), estimator.predict(X))
    with pytest.raises(ValueError, match="no column 'plan'"):
        estimator.predict(X.drop(columns="plan"))
    assert not hasattr(estimator.set_params(ignore="x0").fit(X.to_numpy(), y), "feature_names_in_")


def test_meta_estimators_accept_raw_frames(churn):
    X, y = churn
    pipeline = make_pipeline(FunctionTransformer(), TableClassifier(ignore="id"))
    scores = cross_val_score(pipeline, X, y, cv=KFold(3), scoring="roc_auc", error_score="raise")
    table = X.assign(y=y)
    expected = [
        gradfit.fit(table.iloc[train], "y", ignore="id").score(table.iloc[test])["auc"]
        for train, test in KFold(3).split(X)
    ]
    assert_allclose(scores, expected)
    search = GridSearchCV(pipeline, {"tableclassifier__l2": [1e3, 1e-3]}, scoring="neg_log_loss")
    assert search.fit(polars.from_pandas(X), y).best_params_ == {"tableclassifier__l2": 1e-3}


@pytest.mark.parametrize(
    "labels",
    [["a", "A", "NA", ""], ["10", "9", "09"], [10, -1, 9], [2.0, 1.0], [True, False], range(12)],
    ids=str,
)
def test_classes_keep_their_values_and_dtype(labels):
    y = np.repeat(list(labels), 10)
    X = {"code": np.repeat([f"code {k}" for k in range(len(labels))], 10)}
    estimator = TableClassifier(missing=["-1", "1"]).fit(X, y)
    assert_array_equal(estimator.classes_, np.unique(y), strict=True)
    assert_array_equal(estimator.predict(X), y, strict=True)
    margins = estimator.decision_function(X)
    margins = margins if margins.ndim == 2 else np.column_stack([0 * margins, margins])
    assert_allclose(estimator.predict_proba(X), special.softmax(margins, axis=1))
    restored = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(restored.predict_proba(X), estimator.predict_proba(X))
    assert_onnx_matches(restored, X)


def test_class_without_complete_rows_is_absent():
    X = {"x": [1, 2, 3, None, None, 2, 3, 4]}
    estimator = TableClassifier(missing_rows="drop").fit(X, list("aaabbccc"))
    assert list(estimator.classes_) == ["a", "c"]
    assert list(estimator.predict({"x": [0, 5]})) == ["a", "c"]


def test_decision_function_is_the_unbounded_margin():
    X = {"x": [1, 2, 3, 4, 5, 6]}
    for options in ({}, {"loss": "hinge", "solver": "sgd"}):
        estimator = TableClassifier(**options).fit(X, [0, 0, 1, 0, 1, 1])
        expected = estimator.model_.intercept + 1e6 * estimator.model_.coefficients["x"]
        assert_allclose(estimator.decision_function({"x": [1e6]}), [expected])
        assert hasattr(estimator, "predict_proba") == (not options)


def test_estimator_type_does_not_depend_on_the_target_or_loss():
    X, y = {"x": [1, 2, 3, 4, 5, 6]}, [0, 0, 1, 0, 1, 1]
    assert_allclose(TableRegressor().fit(X, y).predict(X), np.linspace(0, 1, 6), atol=1e-12)
    with pytest.raises(ValueError, match="Unknown label type"):
        TableClassifier().fit(X, np.linspace(0, 1, 6))
    with pytest.raises(ValueError, match="one of") as error:
        TableRegressor(loss="unknown").fit(X, y)
    for loss in re.search(r"one of (\S+),", str(error.value))[1].split("|"):
        options = {"loss": loss, "solver": "sgd", "steps": 5}
        targets = np.add(y, 1)
        has_classes = len(gradfit.fit(X | {"y": targets}, "y", **options).labels) > 0
        valid_class, invalid_class = [TableRegressor, TableClassifier][:: -1 if has_classes else 1]
        valid_class(**options).fit(X, targets)
        with pytest.raises(ValueError, match=f"use {valid_class.__name__}"):
            invalid_class(**options).fit(X, targets)


def test_feature_is_never_the_target_or_weight():
    rng = np.random.default_rng(0)
    names = ["y", "Y (argument)", "sample_weight", "price"]
    X = pd.DataFrame(rng.normal(size=(30, 4)), columns=names)
    for y in (X @ [1, 2, 3, 4], (X @ [1, 2, 3, 4]).rename("price")):
        estimator = TableRegressor(l2=0).fit(X, y, sample_weight=rng.random(30))
        assert estimator.model_.coefficients == pytest.approx(
            dict(zip(names, [1, 2, 3, 4], strict=True))
        )


def test_weights_and_exposure_match_fit(churn):
    X, y = churn
    weights = np.arange(len(y)) % 3
    expected = gradfit.fit(X.assign(y=y, w=weights), "y", weight="w").predict_proba(X)
    assert_array_equal(TableClassifier().fit(X, y, weights).predict_proba(X), expected)
    estimator = TableClassifier(weight="w").fit(X.assign(w=weights), y)
    assert_array_equal(estimator.predict_proba(X), expected)
    with pytest.raises(ValueError, match="Both sample_weight and"):
        estimator.fit(X.assign(w=weights), y, weights)
    assert_array_equal(
        TableClassifier(class_weight={"yes": 3}).fit(X, y).predict_proba(X),
        TableClassifier().fit(X, y, np.where(y == "yes", 3, 1)).predict_proba(X),
    )
    X, options = X.assign(years=weights + 1), {"loss": "poisson", "exposure": "years"}
    expected = gradfit.fit(X.assign(y=weights), "y", **options).predict(X)
    assert_array_equal(TableRegressor(**options).fit(X, weights).predict(X), expected)


def test_xarray_input_equals_numpy_input():
    X = xarray.DataArray(np.random.default_rng(0).normal(size=(50, 3)), dims=["row", "column"])
    y = X.sum("column")
    estimator = gradfit.TableRegressor().fit(X, y)
    np.testing.assert_allclose(estimator.predict(X), y, atol=1e-9)
    dataset = xarray.Dataset({"x": X[:, 0], "y": 2 * X[:, 0]})
    assert gradfit.fit(dataset).coefficients == pytest.approx({"x": 2})
