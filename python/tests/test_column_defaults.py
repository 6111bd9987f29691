"""Identifiers, codes, sentinels, labels and weights under the default options."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
ROW_COUNT = 300


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.uniform(5, 35, ROW_COUNT).round(1)
    return pd.DataFrame({"x": x, "y": (2 * x + rng.normal(0, 8, ROW_COUNT)).round(2)})


def to_csv_stream(table, **options):
    return io.StringIO(table.to_csv(index=False, **options))


def get_column(model, name):
    return next(column for column in model.info["columns"] if column["name"] == name)


def repeat_values(values):
    return np.resize(values, ROW_COUNT)


@pytest.mark.parametrize(
    "name",
    ["Unnamed: 0", "index", "ID", "customer_id", "PassengerId", "customerid", "Row Number", "编号"],
)
def test_distinct_integers_with_identifier_name_are_excluded(table, name):
    table[name] = np.random.default_rng(1).permutation(ROW_COUNT) + 1000
    with pytest.warns(gradfit.DataWarning, match="row index or identifier"):
        model = gradfit.fit(table, "y")
    assert list(model.coefficients) == ["x"]
    assert list(gradfit.fit(table, "y", features=["x", name]).coefficients) == ["x", name]


@pytest.mark.parametrize(
    "name", ["price_index", "amount_paid", "atomic_number", "NO2", "2020", "%", "ID (mm)"]
)
def test_distinct_integers_with_other_name_are_kept(table, name):
    table[name] = np.random.default_rng(1).permutation(ROW_COUNT)
    assert name in gradfit.fit(table, "y").coefficients


def test_repeated_id_is_kept_and_restarting_index_is_excluded(table):
    table["store_id"] = repeat_values([3, 1, 7])
    table["index"] = repeat_values(np.arange(100))
    assert list(gradfit.fit(table, "y").coefficients) == ["x", "store_id"]


def test_features_selects_columns_and_rejects_conflicts(table):
    table["other"] = repeat_values(["a", "b"])
    assert list(gradfit.fit(table, "y", features="x").coefficients) == ["x"]
    with pytest.raises(ValueError, match="no column 'z'"):
        gradfit.fit(table, "y", features="z")
    with pytest.raises(ValueError, match="two roles"):
        gradfit.fit(table, "y", features="x", ignore="x")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["98101"] * 150 + ["33139"] * 100 + ["01960"] * 50, "category"),
        (["001", "002", "010"], "category"),
        (["07", "7", "12", "130"], "number"),
        (["00.5", "01.5", "12.5"], "number"),
        (["1.2.10", "2.4.12", "1.2.3"], "category"),
        (["01.02.10", "25.04.12", "13.12.11"], "date"),
        ([f"{day}.{month}.21" for month in range(1, 13) for day in range(1, 26)], "date"),
    ],
)
def test_code_like_column_has_expected_kind(table, cells, kind):
    table["code"] = repeat_values(cells)
    assert get_column(gradfit.fit(to_csv_stream(table), "y"), "code")["kind"] == kind


def test_options_override_code_detection(table):
    table["padded"] = repeat_values(["001", "002", "010"])
    table["version"] = repeat_values(["1.2.10", "2.4.12"])
    model = gradfit.fit(to_csv_stream(table), "y", numeric="padded", date_order="dmy")
    assert get_column(model, "padded")["high"] == 10
    assert get_column(model, "version")["kind"] == "date"


@pytest.mark.parametrize("sentinel", [-9999, -999, -99, 999, 9999, -999.9, 32767])
@pytest.mark.parametrize("name", ["x", "y"])
def test_repeated_sentinel_equals_blank(table, sentinel, name, tmp_path):
    table["y"] = table["y"].abs()
    is_missing = np.arange(ROW_COUNT) % 11 == 0
    blank = table.assign(**{name: table[name].mask(is_missing)})
    with_sentinel = table.assign(**{name: table[name].mask(is_missing, sentinel)})
    expected = gradfit.fit(blank, "y")
    gradfit.fit(with_sentinel, "y").save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert model.coefficients == pytest.approx(expected.coefficients)
    assert_allclose(model.predict(to_csv_stream(with_sentinel)), expected.predict(blank))
    assert model.score(with_sentinel)["r2"] == pytest.approx(expected.score(blank)["r2"])
    assert gradfit.fit(with_sentinel, "y", numeric=name).info["train"]["r2"] < 0.6


@pytest.mark.parametrize(
    "values",
    [[99, 99, 70, 75, 72], [99999, 99999, 0, 41310], [-99, -99, -80, 40], [999] * 28 + [3, 9]],
)
def test_plausible_value_is_not_sentinel(table, values):
    table["z"] = repeat_values(values)
    assert get_column(gradfit.fit(table, "y"), "z")["missing"] == 0


@pytest.mark.parametrize(
    ("date_format", "sentinel"),
    [
        ("%Y-%m-%d", "9999-12-31"),
        ("%Y-%m-%d", "9999-12-31 23:59:59"),
        ("%d/%m/%Y", "01/01/1900"),
        ("%Y%m%d", "99991231"),
        ("%Y%m%d", "19000101"),
    ],
)
def test_date_sentinel_equals_blank(table, date_format, sentinel):
    dates = pd.Series(pd.date_range("2020-01-01", periods=ROW_COUNT).strftime(date_format))
    blank = table.assign(end=dates.mask(dates.index % 4 == 0))
    with_sentinel = blank.fillna(sentinel)
    model = gradfit.fit(to_csv_stream(with_sentinel), "y")
    assert get_column(model, "end")["kind"] == "date"
    assert_allclose(
        model.predict(to_csv_stream(with_sentinel)), gradfit.fit(blank, "y").predict(blank)
    )


def test_high_price_in_target_is_not_sentinel(table):
    table["y"] = repeat_values([4.99, 9.99, 19.99, 99.99])
    assert gradfit.fit(table, "y").info["rows"] == ROW_COUNT


def test_several_sentinels_apply_to_column_with_equals_sign_in_name(table):
    table["x=1"] = repeat_values([-9999, 1, 5, -8888, 2])
    model = gradfit.fit(table, "y")
    assert get_column(model, "x=1")["low"] == 1
    assert model.score(table)["r2"] == pytest.approx(model.info["train"]["r2"])


def test_missing_marker_applies_only_to_named_column(table):
    table["a, b"] = repeat_values([-1, 4, 7, 0, 2])
    table["c"] = repeat_values([-1, 3, 0])
    for make_source in (lambda: table, lambda: to_csv_stream(table)):
        model = gradfit.fit(make_source(), "y", missing=["a, b=-1,0"])
        assert get_column(model, "a, b")["missing"] == 2 * ROW_COUNT // 5
        assert get_column(model, "c")["missing"] == 0
        assert_allclose(
            model.predict(make_source()), model.predict(table.replace({"a, b": -1}, None))
        )
    with pytest.raises(ValueError, match="no column 'cc'"):
        gradfit.fit(table, "y", missing="cc=-1")


def test_quoted_na_is_label_and_bare_na_is_missing():
    rows = ['"NA",10', '"EU",20', "NA,30"] * 20
    model = gradfit.fit(io.StringIO("\n".join(['"region","y"', *rows])), "y")
    assert get_column(model, "region")["levels"] == ["EU", "NA"]
    new_rows = io.StringIO('"region","z"\n"NA",1\n"EU",1\nNA,1\n')
    assert_allclose(model.predict(new_rows), [10, 20, 30])
    assert_allclose(model.predict({"region": ["NA", None]}), [10, 30])


def test_categorical_na_is_label(table):
    table["region"] = repeat_values(["NA", "EU", "AS"])
    for model in (
        gradfit.fit(table.astype({"region": "category"}), "region"),
        gradfit.fit(to_csv_stream(table), "region", categorical="region"),
    ):
        assert list(model.labels) == ["AS", "EU", "NA"]
        assert model.score(to_csv_stream(table))["rows"] == ROW_COUNT


def test_quoted_na_among_numbers_is_missing(table):
    blank = table.mask(np.arange(2 * ROW_COUNT).reshape(-1, 2) % 9 == 0)
    model = gradfit.fit(to_csv_stream(blank, na_rep="NA", quoting=1), "y")
    assert model.coefficients == pytest.approx(gradfit.fit(blank, "y").coefficients)


def test_quoted_na_is_missing_if_numeric_column_also_contains_it(table):
    table["region"] = repeat_values(["EU", "AS", None])
    table.loc[0, "x"] = None
    model = gradfit.fit(to_csv_stream(table, na_rep="NA", quoting=1), "y")
    assert get_column(model, "region")["levels"] == ["AS", "EU"]


def test_unseen_level_gets_weighted_mean_effect():
    table = pd.DataFrame({"g": ["a"] * 80 + ["b"] * 20, "y": [1.0] * 80 + [6.0] * 20})
    new_rows = {"g": ["other", None]}
    assert_allclose(gradfit.fit(table, "y", loss="squared").predict(new_rows), 2)
    table["w"] = np.where(table["g"] == "a", 1, 16)
    weighted = gradfit.fit(table, "y", loss="squared", weight="w")
    assert_allclose(weighted.predict(new_rows), 5)
    assert re.search(r"g=a +-5\n +g=b +reference", weighted.summary())


def test_default_penalty_treats_weights_as_row_counts():
    # Admissions to the six largest departments at Berkeley (Bickel, Hammel and O'Connell, 1975).
    counts = [512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391]
    counts += [138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317]
    index = pd.MultiIndex.from_product([list("ABCDEF"), ["male", "female"], ["yes", "no"]])
    table = pd.Series(counts, index.set_names(["dept", "sex", "admit"]), name="n").reset_index()
    model = gradfit.fit(table, "admit", weight="n")
    expanded = gradfit.fit(table.loc[table.index.repeat(counts)].drop(columns="n"), "admit")
    assert model.coefficients == pytest.approx(expanded.coefficients, abs=1e-7)
    assert model.coefficients["sex=female"] > model.coefficients["sex=male"]
    table["n"] /= sum(counts)
    assert gradfit.fit(table, "admit", weight="n").info["options"]["l2"] == 1 / len(table)


def test_summary_shows_contrasts_with_numeric_terms_first(table):
    table.insert(0, "sex", repeat_values(["f", "m", "m"]))
    table.insert(0, "town", [f"t{index % 12}" for index in range(ROW_COUNT)])
    model = gradfit.fit(table, "y", reference="town=t3")
    lines = model.summary().split("Coefficients")[1].splitlines()[1:]
    effects = model.coefficients
    assert [line.split()[0] for line in lines[:5]] == [
        "(intercept)",
        "x",
        "town:",
        "sex=f",
        "sex=m",
    ]
    assert float(lines[0].split()[1]) == pytest.approx(
        model.intercept + effects["town=t3"] + effects["sex=m"]
    )
    assert "12 levels relative to 't3'" in lines[2]
    assert float(lines[3].split()[1]) == pytest.approx(effects["sex=f"] - effects["sex=m"])


@pytest.mark.parametrize("labels", [("churn", "stay"), (0, 1)])
def test_event_selects_positive_class(table, labels):
    table["y"] = np.where(table["y"] > 40, *labels)
    default = gradfit.fit(table, "y")
    model = gradfit.fit(table, "y", event=str(labels[0]))
    assert list(model.labels) == list(default.labels)[::-1]
    assert model.coefficients["x"] == pytest.approx(-default.coefficients["x"])
    assert_allclose(model.predict_proba(table), default.predict_proba(table)[:, ::-1])
    assert model.score(table)["auc"] == pytest.approx(default.score(table)["auc"])
    with pytest.raises(ValueError, match="not a label"):
        gradfit.fit(table, "y", event="other")


LEAKS = {
    "rescaled target": lambda y: (y, 1.2 * y + 3),
    "monotone function": lambda y: (y, np.sqrt(y - y.min())),
    "thresholded score": lambda y: (np.where(y > 50, "a", "b"), y),
    "recoded class": lambda y: (np.where(y > 50, "a", "b"), np.where(y > 50, "gone", "here")),
    "missing for one class": lambda y: (np.where(y > 50, "a", "b"), (y * 7 % 5).mask(y > 50)),
}


@pytest.mark.parametrize("make_columns", LEAKS.values(), ids=LEAKS)
def test_leakage_warning_names_column(table, make_columns):
    table["y"], table["leak"] = make_columns(table["y"])
    with pytest.warns(gradfit.DataWarning, match="target leakage: 'leak'"):
        assert gradfit.fit(table, "y").info["leaking"] == ["leak"]


def test_high_r2_on_sorted_table_is_not_reported_as_leakage(table):
    table["z"] = np.random.default_rng(2).normal(0, 17, ROW_COUNT)
    table["flag"] = repeat_values([0, 1])
    table["y"] = 2 * table["x"] + table["z"]
    assert "leaking" not in gradfit.fit(table.sort_values("y"), "y").info


def test_format_4_model_reproduces_saved_predictions(repository_root):
    """The data has unseen levels, `#DIV/0!` as a level, and the literal missing marker `x=-1`."""
    directory = repository_root / "tests/data/format-4-defaults"
    expected = pd.read_csv(directory / "predictions.csv", float_precision="round_trip")
    model = gradfit.load(directory / "model.json")
    assert json.loads((directory / "model.json").read_text())["version"] == 4
    assert list(model.predict(directory / "new.csv")) == list(expected["prediction"])
