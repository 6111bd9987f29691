"""A fitted estimator predicts the same as its SQL, C, ONNX and model file, and after skops."""

import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import gradfit

from .onnx_runner import ESTIMATORS, TOLERANCE, assert_onnx_matches, create_session, run_session

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COLUMN_NAMES = ["a", "it's", 'say "x"', "d e", "prediction_"]


def predict_in_sqlite(query, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        return pd.read_sql(query, database)


def predict_classes_in_c(estimator, X, directory):
    """Returns the class index that the exported header predicts for each row of ``X``."""
    arguments = "row, NULL" if "double *probabilities" in estimator.to_c() else "row"
    rows = ["{" + ", ".join(f"{{NULL, {value!r}}}" for value in row) + "}" for row in X.tolist()]
    (directory / "main.c").write_text(
        f"""{estimator.to_c("model")}
        static const model_cell rows[][{X.shape[1]}] = {{{", ".join(rows)}}};
        int main(void) {{
          for (int k = 0; k < {len(X)}; ++k) {{
            const model_cell *row = rows[k];
            printf("%d ", model_predict({arguments}));
          }}
        }}"""
    )
    subprocess.run(["cc", "main.c", "-lm"], cwd=directory, check=True)
    return [int(text) for text in subprocess.check_output([directory / "a.out"]).split()]


def assert_exports_match(estimator, table, directory):
    expected = estimator.predict(table)
    outputs = assert_onnx_matches(estimator, table)
    assert ("probabilities" in outputs) == hasattr(estimator, "predict_proba")
    estimator.to_model().save(directory / "model.json")
    model = gradfit.load(directory / "model.json")
    assert model.summary()
    sql_result = predict_in_sqlite(estimator.to_sql(), table)
    for actual in (sql_result["prediction"], model.predict(table)):
        assert_allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE)
    if hasattr(estimator, "predict_proba"):
        for actual in (sql_result.iloc[:, 1:], model.predict_proba(table)):
            assert_allclose(actual, estimator.predict_proba(table), rtol=TOLERANCE)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_estimator_is_exported(estimator, make_problem, tmp_path):
    X, y = make_problem(estimator, row_count=80)
    table = pd.DataFrame(X, columns=COLUMN_NAMES)
    with pytest.raises(NotFittedError):
        estimator.to_onnx()
    estimator = clone(estimator).fit(table, y)
    assert_exports_match(estimator, table, tmp_path)

    # skops needs to trust only the estimator's own class.
    trusted_types = [f"gradfit.{type(estimator).__name__}"]
    restored = skops.io.loads(skops.io.dumps(estimator), trusted=trusted_types)
    assert_array_equal(restored.predict(table), estimator.predict(table))
    assert restored.to_onnx() == estimator.to_onnx()


def test_exports_follow_edited_and_sparse_coefficients(make_problem, tmp_path):
    X, y = make_problem(gradfit.LogisticRegression())
    table = pd.DataFrame(X, columns=COLUMN_NAMES)
    estimator = gradfit.LogisticRegression().fit(table, y)
    estimator.coef_[0, :2] = 0
    estimator.intercept_ += 0.75
    assert_exports_match(estimator.sparsify(), table, tmp_path)
    estimator.intercept_[0] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        estimator.to_sql()


def test_conversion_preserves_the_fitted_parameters(make_problem):
    estimator = gradfit.LogisticRegression().fit(*make_problem(gradfit.LogisticRegression()))
    model = estimator.to_model()
    assert model.intercept == estimator.intercept_[0]
    assert model.coefficients == {f"x{j}": value for j, value in enumerate(estimator.coef_[0])}
    assert model.to_onnx() == estimator.to_onnx()


@pytest.mark.parametrize(
    "estimator", [gradfit.PoissonRegressor(), gradfit.TweedieRegressor(power=0)], ids=repr
)
def test_assigned_coefficients_need_no_fit(estimator):
    estimator.coef_, estimator.intercept_ = np.array([0.5, -1]), 0.25
    X = np.array([[1.0, 2], [3, -1]])
    assert_onnx_matches(estimator, X, {"X": X})


@pytest.mark.parametrize(
    "estimator",
    [gradfit.LogisticRegression(), gradfit.SGDClassifier(), gradfit.GDClassifier()],
    ids=repr,
)
@pytest.mark.parametrize(
    ("coefficients", "intercept", "row"),
    [([3, -2], 1, [1001, 1502]), ([0.3, 0.7], 0, [0, 0]), ([0, 0], 0, [1, 2])],
)
def test_zero_margin_has_the_estimators_class(estimator, coefficients, intercept, row, tmp_path):
    table = pd.DataFrame([row, [5, 1], [-5, 1]], columns=["a", "b"], dtype=float)
    estimator = clone(estimator).fit(table / 1000, [0, 1, 0])
    estimator.coef_[0], estimator.intercept_[0] = coefficients, intercept
    assert estimator.decision_function(table)[0] == 0
    assert_exports_match(estimator, table, tmp_path)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "squared_error"])
def test_sgd_classifier_is_exported_one_vs_rest(loss, class_count, make_problem, tmp_path):
    X, y = make_problem(gradfit.Ridge(), row_count=90)
    y = np.array(["p", "q", "r"])[y.argsort().argsort() * class_count // len(y)]
    estimator = gradfit.SGDClassifier(loss, random_state=0).fit(X, y)
    X = np.vstack([X, 1e4 * X])
    outputs = assert_onnx_matches(estimator, X, {"X": X})
    assert ("probabilities" in outputs) == hasattr(estimator, "predict_proba")
    result = predict_in_sqlite(estimator.to_sql(), pd.DataFrame(X[:90]).add_prefix("x"))
    assert_array_equal(result["prediction"], estimator.predict(X[:90]))
    # Other probabilities than the logistic ones are omitted.
    assert result.shape[1] == (3 if (loss, class_count) == ("log_loss", 2) else 1)
    if loss == "log_loss":
        indices = predict_classes_in_c(estimator, X, tmp_path)
        assert_array_equal(estimator.classes_[indices], estimator.predict(X))
    if class_count > 2:
        with pytest.raises(ValueError, match="3 one-vs-rest classes"):
            estimator.to_model()


@pytest.mark.parametrize(
    "classes", [["1", "2"], ["true", "false"], [False, True], [-1.0, 1.0], [10, 9, 2]], ids=str
)
def test_onnx_labels_equal_the_classes(classes):
    X = np.arange(12.0).reshape(-1, 1)
    estimator = gradfit.LogisticRegression().fit(X, np.repeat(classes, 12 // len(classes)))
    assert set(assert_onnx_matches(estimator, X, {"X": X})["prediction"]) == set(classes)


def test_several_targets_are_exported(make_problem):
    X, y = make_problem(gradfit.Ridge())
    table = pd.DataFrame(X, columns=COLUMN_NAMES)
    estimator = gradfit.Ridge().fit(table, np.column_stack([y, y**2]))
    assert_onnx_matches(estimator, table)
    result = predict_in_sqlite(estimator.to_sql(target=1), table)
    assert_allclose(result["prediction"], estimator.predict(table)[:, 1], rtol=TOLERANCE)
    for export in (estimator.to_sql, estimator.to_c, estimator.to_model):
        with pytest.raises(ValueError, match="has 2 targets"):
            export()
        with pytest.raises(ValueError, match="from 0 to 1, got 2"):
            export(target=2)


def test_offset_is_an_input(make_problem):
    X, y = make_problem(gradfit.PoissonRegressor())
    offset = np.linspace(-1, 1, len(y))
    estimator = gradfit.PoissonRegressor().fit(X, y, offset=offset)
    expected = estimator.predict(X, offset)
    outputs = run_session(create_session(estimator.to_onnx()), {"X": X, "offset": offset})
    assert_allclose(outputs["prediction"], expected, rtol=TOLERANCE)
    table = pd.DataFrame(X).add_prefix("x").assign(offset=offset)
    result = predict_in_sqlite(estimator.to_sql(), table)
    assert_allclose(result["prediction"], expected, rtol=TOLERANCE)
    estimator.fit(table, y, offset=offset)
    with pytest.raises(ValueError, match="feature named 'offset'"):
        estimator.to_sql()


def test_coefficients_that_do_not_match_the_classes_are_rejected(make_problem):
    estimator = gradfit.LogisticRegression().fit(*make_problem(gradfit.LogisticRegression()))
    estimator.classes_ = np.arange(3)
    with pytest.raises(ValueError, match="1 rows for 3 classes"):
        estimator.to_onnx()


def test_to_onnx_rejects_other_objects():
    with pytest.raises(TypeError, match=r"use skl2onnx\.to_onnx"):
        gradfit.to_onnx(BaseEstimator())


def test_multilabel_classifier_is_rejected():
    with pytest.raises(ValueError, match="is multilabel"):
        gradfit.RidgeClassifier().fit(np.eye(3), np.eye(3, dtype=int)).to_onnx()
