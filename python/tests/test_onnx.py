"""ONNX Runtime gives the same predictions from the exported graph as `predict` does."""

import io

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_svmlight_file

import gradfit

from .export_runner import run_gradfit
from .onnx_runner import TOLERANCE, assert_onnx_matches, create_session, run_session

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")

ROW_COUNT = 120


def make_table(columns, targets=None):
    """Samples the cells of each column and of the target `y`, which is continuous by default."""
    rng = np.random.default_rng(0)
    table = {
        name: [cells[index] for index in rng.permutation(ROW_COUNT) % len(cells)]
        for name, cells in (columns | ({} if targets is None else {"y": targets})).items()
    }
    return {"y": rng.gamma(3, size=ROW_COUNT)} | table


def fit_table(columns, targets=None, **options):
    table = make_table(columns, targets)
    if targets is None:
        options.setdefault("l2", 1e-3)  # The default would shrink the effects of noise to 0.
    return gradfit.fit(table, "y", **options), table


MIXED_COLUMNS = {"size": [1.5, 2, 7, np.nan, -3], "town": ["Leeds", "York", "", "Bath"]}


@pytest.mark.parametrize(
    ("file_name", "target"),
    [
        ("titanic_train.csv", "Survived"),
        ("telco_churn.csv", "Churn"),
        ("penguins.csv", "species"),
        ("california_housing.csv", "median_house_value"),
    ],
)
def test_real_table_matches_predict(file_name, target, repository_root):
    path = repository_root.parent / "shared/data/tables" / file_name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    table = pd.read_csv(path, na_values=" ")
    outputs = assert_onnx_matches(gradfit.fit(path, target), path, table)
    assert ("probabilities" in outputs) == (target != "median_house_value")


def test_command_writes_the_same_bytes_as_python(tmp_path):
    model, _ = fit_table(MIXED_COLUMNS, ["no", "yes"])
    model.save(tmp_path / "model.json")
    run_gradfit("export", tmp_path / "model.json", "--to", "onnx", "-o", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == model.to_onnx() == gradfit.to_onnx(model)


def test_interface_has_the_used_columns():
    columns = MIXED_COLUMNS | {"name": [f"person {k}" for k in range(ROW_COUNT)]}
    session = create_session(fit_table(columns, ["a", "b", "c"])[0].to_onnx())
    assert [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("size", "tensor(double)", ["N"]),
        ("town", "tensor(string)", ["N"]),
        ("prediction", "tensor(string)", ["N"]),
        ("probabilities", "tensor(double)", ["N", 3]),
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata == {"label_0": "a", "label_1": "b", "label_2": "c"}
    outputs = run_session(session, {"size": [], "town": []})
    assert [output.shape for output in outputs.values()] == [(0,), (0, 3)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [({"size": [1, 2, 4]}, {"": 11}), (MIXED_COLUMNS, {"": 20, "ai.onnx.ml": 2})],
)
def test_only_categories_raise_the_opset(columns, expected):
    model = onnx.load_model_from_string(fit_table(columns)[0].to_onnx())
    assert {opset.domain: opset.version for opset in model.opset_import} == expected


def test_names_levels_and_labels_stay_text():
    names = ["it's", 'say "x"', "a\\b", "größe", "gradfit_0_constant", "gradfit__1_StringSplit"]
    columns = {name: [1, 2, 5, 3] for name in names[::2]}
    columns |= {name: ["o'clock", '"quoted"', "a,b", "北京"] for name in names[1::2]}
    assert_onnx_matches(*fit_table(columns, ["d'accord", '"non"']))


def test_output_is_renamed_if_a_column_has_its_name():
    columns = {"prediction": [1, 2, 4], "prediction_": [0, 5], "probabilities": ["a", "b"]}
    model, table = fit_table(columns, [0, 1])
    outputs = run_session(create_session(model.to_onnx()), table)
    assert list(outputs) == ["prediction__", "probabilities_"]
    assert_allclose(outputs["probabilities_"], model.predict_proba(table), rtol=TOLERANCE)


@pytest.mark.parametrize(
    ("levels", "cells", "options"),
    [
        (
            ["New York", "male", "McKay", "St. Ives", "Mr.", ""],
            ["NEW YORK", "new york", "New york", " Male", "MALE  ", "male.", "mckay", "MR", "mr."],
            {},
        ),
        (["a b", "c"], ["", "  ", "NA", "NaN", "nan", "N/A", "<NA>", "NULL", "?", "#REF!"], {}),
        (["a b", "c", ""], ["", "NA", "NaT", "null", "\\N", "None", "unseen", "a"], {}),
        (["a b", "c", ""], ["", " "], {}),
        (["Zürich", "ZÜRICH", "Zu\u0308rich", "Bern"], ["zürich", "Zürich"], {}),
        (["AA", "Aa", "aa"], ["aA", " AA"], {}),
        (["a", " a", "a ", "A", "b"], ["  a", " b", "B"], {"categorical": "x"}),
        (["NA", "EU", ""], ["na", "N/A"], {"categorical": "x"}),
        (["1", "2", "12", "2.5"], ["12.0", "1.0", "3"], {"categorical": "x"}),
        (["01960", "02100", "10001"], ["1960", "1960.0"], {}),
        (["Yes", "No"], ["True", "false", "1", "0.0", "y", "N"], {}),
        (["a", "b", "notKnown", "-1"], ["NOTKNOWN", "-1.0"], {"missing": "x=notKnown,-1"}),
    ],
)
def test_level_spellings_match_predict(levels, cells, options):
    model, table = fit_table({"x": levels}, **options)
    assert len(np.unique(assert_onnx_matches(model, table)["prediction"])) > 1
    assert_onnx_matches(model, {"x": cells})


def test_missing_markers_and_sentinels_match_predict():
    columns = {"age": [20, 35, 50, -1, 7], "code": [1, 2, 3, 9999], "flag": [True, False]}
    model, table = fit_table(columns, missing=["age=-1", "*=7"])
    assert [column["missing"] > 0 for column in model.info["columns"]] == [True, True, False]
    assert_onnx_matches(model, table)
    assert_onnx_matches(model, {"age": [np.nan, 9999], "code": [-1, 7], "flag": [np.nan, 1]})


def test_dates_and_times_are_days_and_hours():
    dates = ["2024-01-31", "2023-07-04 12:00", "1969-02-28", "9999-12-31 06:00", "9999-12-31", ""]
    times = {"18:30": 18.5, "06:15": 6.25, "": np.nan}
    model, table = fit_table({"day": dates, "time": list(times)}, missing="day=9999-12-31")
    seconds = np.array([cell or "NaT" for cell in table["day"]], "datetime64[s]")
    columns = {
        "day": (seconds - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
        "time": [times[cell] for cell in table["time"]],
    }
    assert_onnx_matches(model, table, columns)


def test_compact_dates_match_predict():
    model, _ = fit_table({"day": [20240131, 20231204, 20220615]})
    assert model.info["columns"][0]["kind"] == "date"
    dates = pd.date_range("1900-01-02", "2099-12-31", freq="D")
    assert_onnx_matches(model, {"day": dates.year * 10000 + dates.month * 100 + dates.day})
    invalid_dates = {"day": [20230229, 21000229, 20241301, 20240100, 20240431, 20240015]}
    assert np.isnan(run_session(create_session(model.to_onnx()), invalid_dates)["prediction"]).all()


def test_format_that_sql_rejects_is_exported():
    model, table = fit_table({"share": ["%12", "%50", "%7"]})
    shares = [float(cell[1:]) / 100 for cell in table["share"]]
    assert_onnx_matches(model, table, {"share": shares})


def test_column_with_large_mean_keeps_its_precision():
    assert_onnx_matches(*fit_table({"time": 1e13 + np.arange(7.0)}, numeric="time"))


@pytest.mark.parametrize(
    ("labels", "options", "dtype", "invalid_label"),
    [
        ([0, 1], {}, np.int64, np.iinfo(np.int64).min),
        ([-1, 5, 2**40], {"loss": "logistic"}, np.int64, np.iinfo(np.int64).min),
        ([0.5, 2], {}, np.float64, np.nan),
        ([False, True], {}, np.bool_, False),
        (["007", "010"], {"categorical": "y"}, object, ""),
        (["no", "yes"], {"event": "no"}, object, ""),
    ],
)
def test_labels_have_the_type_of_predict(labels, options, dtype, invalid_label):
    model, table = fit_table(MIXED_COLUMNS, labels, **options)
    assert assert_onnx_matches(model, table)["prediction"].dtype == dtype
    outputs = run_session(create_session(model.to_onnx()), {"size": [np.inf], "town": ["York"]})
    assert_array_equal(outputs["prediction"], np.array([invalid_label], dtype))
    assert np.isnan(outputs["probabilities"]).all()


@pytest.mark.parametrize(
    "loss",
    ["poisson", "gamma", "tweedie", "huber", "epsilon-insensitive", "squared-epsilon-insensitive"],
)
def test_regression_loss_matches_predict(loss):
    solver = "sgd" if "insensitive" in loss else "auto"
    assert_onnx_matches(*fit_table(MIXED_COLUMNS, loss=loss, solver=solver))


@pytest.mark.parametrize("loss", ["hinge", "perceptron", "squared-hinge", "modified-huber"])
def test_loss_without_probabilities_has_only_the_prediction(loss):
    model, table = fit_table(MIXED_COLUMNS, ["a", "b"], loss=loss, solver="sgd", steps=200)
    assert list(assert_onnx_matches(model, table)) == ["prediction"]


def test_small_probabilities_keep_their_relative_precision():
    model, _ = fit_table({"x": [1, 2, 4]}, [0, 1])
    margins = np.array([-1e4, -600, -40, 40, 600, 1e4])
    assert_onnx_matches(model, {"x": margins / model.coefficients["x"]})


def test_offset_and_exposure_match_predict():
    columns = MIXED_COLUMNS | {"base": [-0.5, 0.25], "years": [0.5, 1, 3]}
    model, table = fit_table(columns, loss="poisson", offset="base", exposure="years")
    assert_onnx_matches(model, table | {"years": [0, *table["years"][1:]]})
    invalid_rows = {"base": [0, 0, 0, np.nan], "years": [-1, np.nan, np.inf, 0]}
    invalid_rows |= {"size": [1] * 4, "town": ["York"] * 4}
    assert np.isnan(run_session(create_session(model.to_onnx()), invalid_rows)["prediction"]).all()
    assert_onnx_matches(*fit_table(columns, [0, 1], offset="base"))


def test_many_levels_and_classes_match_predict():
    rng = np.random.default_rng(0)
    table = {"shop": [f"Shop {k % 5000}" for k in range(15_000)], "y": rng.normal(size=15_000)}
    assert_onnx_matches(gradfit.fit(table, "y", l2=1e-4), table)
    assert_onnx_matches(*fit_table(MIXED_COLUMNS, list(range(40)), loss="logistic"))


@pytest.mark.parametrize("indices", [(1, 2, 3), (0, 1, 2), (2, 5, 11)])
def test_libsvm_model_has_a_matrix_input(indices):
    rng = np.random.default_rng(0)
    text = "".join(
        f"{row % 2} " + " ".join(f"{index}:{rng.normal()}" for index in indices) + "\n"
        for row in range(30)
    )
    model = gradfit.fit(io.StringIO(text))
    matrix = load_svmlight_file(io.BytesIO(text.encode()))[0].toarray()
    outputs = run_session(create_session(model.to_onnx()), {"X": matrix})
    expected = model.predict_proba(io.StringIO(text))
    assert_allclose(outputs["probabilities"], expected, rtol=TOLERANCE)


def test_labels_that_are_equal_as_numbers_stay_distinct():
    X = np.arange(6.0)[:, None]
    y = np.array(["1.1", "1.1", "1.10", "1.1", "1.10", "1.10"])
    session = create_session(gradfit.LogisticRegression().fit(X, y).to_model().to_onnx())
    assert session.run(["prediction"], {"X": X[[0, 5]]})[0].tolist() == ["1.1", "1.10"]
