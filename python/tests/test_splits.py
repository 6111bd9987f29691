"""The options `group` and `split_by`."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit

import gradfit


def make_table(keys, y=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(keys))
    y = x + rng.normal(size=len(keys)) if y is None else y
    return pd.DataFrame({"key": keys, "x": x, "y": y})


def find_test_rows(table, csv_path=None, **options):
    """Returns the mask of the held-out rows. Only training rows become levels of a category."""
    data = table.assign(row=np.arange(len(table)))
    if csv_path:
        data.to_csv(csv_path, index=False)
    model = gradfit.fit(csv_path or data, "y", features=["row"], categorical="row", l2=1, **options)
    training_rows = [int(level) for level in model.info["columns"][0]["levels"]]
    return ~np.isin(np.arange(len(table)), training_rows)


def compute_ridge_loss(table, folds, l2):
    """Returns the mean held-out loss over `folds`, with each fold's own imputation and scaling."""
    losses = []
    for train, test in folds:
        X = table[["x"]].fillna(table.x.iloc[train].mean()).to_numpy()
        if table.x.hasnans:
            X = np.column_stack([X, table.x.isna()])
        scales = [X[train, 0].std(), 1][: X.shape[1]]
        X, y = X / scales, table.y.to_numpy()
        ridge = Ridge(alpha=l2 * len(train) / 2).fit(X[train], y[train])
        losses.append(np.mean((ridge.predict(X[test]) - y[test]) ** 2))
    return np.mean(losses)


def assert_folds_equal(model, table, folds):
    validation = model.info["cross_validation"]
    for candidate in validation["candidates"][::4]:
        expected = compute_ridge_loss(table, folds, candidate["l2"])
        assert_allclose(candidate["loss"], expected, rtol=1e-7)


GROUP_FORMATS = {
    "integer": lambda group: group,
    "long integer": lambda group: 10**18 + group,
    "text": lambda group: [f"customer {index}" for index in group],
    "category": lambda group: pd.Categorical(group),
    "date": lambda group: pd.to_datetime(group, unit="D"),
}


@pytest.mark.parametrize("format_name", GROUP_FORMATS)
def test_groups_stay_together_in_frames_and_files(format_name, tmp_path):
    groups = np.random.default_rng(1).integers(100, size=1000)
    table = make_table(GROUP_FORMATS[format_name](groups))
    is_test = find_test_rows(table, group="key", test_size=0.2)
    assert not set(groups[is_test]) & set(groups[~is_test])
    assert abs(is_test.sum() - 200) <= 2
    path = tmp_path / "table.csv"
    assert_array_equal(find_test_rows(table, path, group="key", test_size=0.2), is_test)
    assert (find_test_rows(table, group="key", test_size=0.2, seed=1) != is_test).any()


def test_spellings_of_a_value_and_missing_values_are_one_group():
    spellings = [
        ["1", "1.0", "01"],
        ["Ann", "ANN", "ann."],
        ["true", "TRUE.", "1"],
        ["", "NA", None],
        ["2024-01-31", "2024-01-31 00:00", "31 Jan 2024"],
    ]
    model = gradfit.fit(make_table(np.concatenate(spellings)), group="key", l2="cv")
    assert "4 groups in 4 folds; one group is the 3 rows with no value" in model.summary()


@pytest.mark.parametrize("seed", range(5))
def test_unequal_groups_give_the_requested_fraction(seed):
    table = make_table(np.repeat(np.arange(6), [450, 300, 130, 70, 45, 5]))
    assert gradfit.fit(table, group="key", test_size=0.2, seed=seed).info["test"]["rows"] == 200


@pytest.mark.parametrize("seed", range(5))
def test_every_split_gets_a_rare_class(seed):
    groups = np.repeat(np.arange(40), 5)
    # Class 1 is in two groups, and class 2 in one.
    table = make_table(groups, np.select([groups < 2, groups == 2], ["b", "c"], "a"))
    is_test = find_test_rows(table, group="key", test_size=0.2, seed=seed)
    assert set(table.y[is_test]) == {"a", "b"}
    assert set(table.y[~is_test]) == {"a", "b", "c"}
    assert is_test.sum() == 40
    # A fold that held out both groups of class 1 would fail, with only one class to train on.
    gradfit.fit(table[groups != 2], group="key", l2="cv", folds=2, seed=seed)


def test_group_folds_match_leave_one_group_out():
    groups = np.random.default_rng(2).choice(4, size=200, p=[0.6, 0.25, 0.1, 0.05])
    table = make_table(groups)
    table["y"] += groups
    model = gradfit.fit(table, group="key", l2="cv")
    assert_folds_equal(model, table, list(LeaveOneGroupOut().split(table, groups=groups)))


ORDER_FORMATS = {
    "number": lambda rank: (rank - 300) / 7,
    "adjacent doubles": lambda rank: 1 + rank * 2.0**-52,
    "date": lambda rank: pd.to_datetime(rank, unit="D").date,
    "timestamp": lambda rank: pd.to_datetime(1.7e9 + rank, unit="s", utc=True),
    "day first": lambda rank: pd.to_datetime(rank, unit="D").strftime("%d/%m/%Y"),
    "category": lambda rank: pd.Categorical(rank),
}


@pytest.mark.parametrize("format_name", ORDER_FORMATS)
def test_latest_rows_are_the_test_set(format_name, tmp_path):
    ranks = np.random.default_rng(3).permutation(500)
    table = make_table(ORDER_FORMATS[format_name](ranks))
    for path in None, tmp_path / "table.csv":
        assert_array_equal(find_test_rows(table, path, split_by="key", test_size=0.2), ranks >= 400)


@pytest.mark.parametrize(
    ("test_size", "first_year"), [(0.01, 2023), (0.3, 2023), (0.4, 2022), (0.99, 2021)]
)
def test_equal_values_stay_together(test_size, first_year):
    years = np.tile([2020, 2021, 2022, 2023], 25)
    is_test = find_test_rows(make_table(years), split_by="key", test_size=test_size)
    assert_array_equal(is_test, years >= first_year)


@pytest.mark.parametrize("has_missing_values", [False, True])
def test_ordered_folds_match_time_series_split(has_missing_values):
    table = make_table(np.arange(250.0))
    table["x"] += table.key / 50  # A statistic of later rows would then change the loss.
    if has_missing_values:
        table.loc[::7, "x"] = np.nan
    shuffled = table.sample(frac=1, random_state=0)
    model = gradfit.fit(shuffled, split_by="key", l2="cv", test_size=0.2)
    assert_folds_equal(model, table, list(TimeSeriesSplit(5).split(table[:200])))


def test_ordered_folds_keep_a_frequent_value_together():
    keys = np.repeat(np.arange(6), [10, 10, 10, 10, 200, 10])
    table = make_table(keys)
    # The latest 10 rows, the 200 equal ones, and half of the rest.
    folds = [
        (np.flatnonzero(keys < first), np.flatnonzero((keys >= first) & (keys <= last)))
        for first, last in [(5, 5), (4, 4), (2, 3)]
    ]
    assert_folds_equal(gradfit.fit(table, split_by="key", l2="cv", folds=3), table, folds)


def test_ordered_folds_do_not_score_a_class_before_it_appears():
    table = make_table(np.arange(300))
    table["y"] = np.where(table.y > 0, "a", "b")
    table.loc[250::5, "y"] = "c"
    model = gradfit.fit(table, split_by="key", l2="cv", folds=2)
    validation = model.info["cross_validation"]
    chosen = validation["candidates"][validation["chosen"]]
    losses = []
    for train, test in TimeSeriesSplit(2).split(table):
        # Softmax divides the margin between two classes, which halves the penalty.
        expected = gradfit.fit(table.iloc[train], ignore="key", l2=chosen["l2"] / 2)
        losses.append(expected.score(table.iloc[test].query("y != 'c'"))["log_loss"])
    assert_allclose(chosen["loss"], np.mean(losses), rtol=1e-5)
    model = gradfit.fit(table, split_by="key", test_size=0.2)
    assert "from 240; no training row has the class 'c'" in model.summary()


@pytest.mark.parametrize(
    ("option", "group_count"), [("group", 500), ("group", 10**6), ("split_by", 10**6)]
)
def test_split_does_not_depend_on_storage_order_or_threads(option, group_count, tmp_path):
    table = make_table(np.sort(np.random.default_rng(4).integers(group_count, size=80_000)))
    options = {option: "key", "test_size": 0.25, "l2": "cv", "folds": 2}
    expected = gradfit.fit(table, threads=1, **options).info
    assert abs(expected["test"]["rows"] - 20_000) <= 200
    table.to_csv(tmp_path / "table.csv", index=False)
    for model in (
        gradfit.fit(table[::-1], threads=3, **options),
        gradfit.fit(tmp_path / "table.csv", memory="1MB", **options),
        gradfit.fit(dd.from_pandas(table, npartitions=2), **options),
    ):
        assert model.info["split_description"] == expected["split_description"]
        assert model.info["test"] == pytest.approx(expected["test"], rel=1e-9)
        first_candidate = model.info["cross_validation"]["candidates"][0]
        assert first_candidate == pytest.approx(expected["cross_validation"]["candidates"][0])


@pytest.mark.parametrize("option", ["group", "split_by"])
def test_validation_rows_follow_the_column(option):
    keys = np.tile(np.arange(20), 10)
    is_held_out = find_test_rows(
        make_table(keys), test_size=0.5, solver="sgd", early_stopping=True, **{option: "key"}
    )
    assert len(set(keys[~is_held_out])) == 9
    assert not set(keys[is_held_out]) & set(keys[~is_held_out])
    assert option == "group" or keys[~is_held_out].max() == 8


@pytest.mark.parametrize("option", ["group", "split_by"])
def test_column_is_a_feature_only_if_selected(option, tmp_path):
    table = make_table(np.arange(100) // 2)[["x", "y", "key"]]
    options = {option: "key", "test_size": 0.2}
    model = gradfit.fit(table, **options)
    assert list(model.coefficients) == ["x"]
    assert gradfit.fit(table, ignore="key", **options).coefficients == model.coefficients
    selected = gradfit.fit(table, features=["key", "x"], **options)
    assert list(selected.coefficients) == ["key", "x"]
    assert selected.info["split_description"] == model.info["split_description"]

    model.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert loaded.summary() == model.summary()
    assert_array_equal(loaded.predict(table[["x"]]), model.predict(table))
    assert loaded.score(table[["x", "y"]]) == model.score(table)
    estimator = gradfit.TableRegressor(**options).fit(table[["key", "x"]], table.y)
    assert_array_equal(estimator.predict(table[["x"]]), model.predict(table))


def test_command_reports_the_split(tmp_path):
    make_table(pd.date_range("2024-01-01", periods=50)).to_csv(tmp_path / "t.csv", index=False)
    for option, expected in [
        ("--split-by", "in order of 'key': the test set from 2024-02-10"),
        ("--group", "by 'key', which has 50 groups: 10 groups in the test set"),
    ]:
        arguments = ["fit", tmp_path / "t.csv", "--test-size", "0.2", option, "key"]
        command = [sys.executable, "-m", "gradfit", *arguments]
        assert f"Split    {expected}\n" in subprocess.check_output(command, text=True)


def test_rows_without_weight_or_time_are_not_counted():
    table = make_table([*range(20), None]).assign(weight=[1] * 10 + [0] * 10 + [1])
    with pytest.warns(gradfit.DataWarning, match="dropped 1 row"):
        model = gradfit.fit(
            table, "y", weight="weight", split_by="key", test_size=0.2, missing_rows="drop"
        )
    assert model.info["split_description"].endswith("from 8")
    assert model.info["test"]["rows"] == 2


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (range(6), {"group": "key"}, "`group` has no effect alone; add `test_size`"),
        (range(6), {"split_by": "key"}, "`split_by` has no effect alone; add `test_size`"),
        (range(6), {"group": "key", "split_by": "x", "l2": "cv"}, "conflict"),
        (range(6), {"group": "kye", "l2": "cv"}, "no column 'kye' for `group`"),
        (range(6), {"group": "y", "l2": "cv"}, "is also the target"),
        ([1] * 6, {"group": "key", "test_size": 0.5}, "no group to hold out: 'key' has 1 group"),
        ([1, 2, 3] * 2, {"group": "key", "l2": "cv", "folds": 4}, "3 groups; lower `folds` to 3"),
        ([1] * 6, {"split_by": "key", "test_size": 0.5}, "1 distinct value, but needs 2"),
        ([1, 2, 3] * 2, {"split_by": "key", "l2": "cv", "folds": 3}, "lower `folds` to 2"),
        ([1, None, 3], {"split_by": "key", "test_size": 0.5}, "row 2, column 1 .* is missing"),
        (list("abc"), {"split_by": "key", "test_size": 0.5}, "dates or times, got 'a'"),
    ],
)
def test_invalid_splits_are_rejected(keys, options, message):
    with pytest.raises(ValueError, match=message):
        gradfit.fit(make_table(keys), "y", **options)


def test_one_class_before_the_test_set_is_rejected():
    table = make_table(np.arange(10), ["b"] * 8 + ["a"] * 2)
    for event in "a", "b":
        with pytest.raises(ValueError, match="only one class, 'b'"):
            gradfit.fit(table, split_by="key", test_size=0.2, event=event)


@pytest.mark.parametrize("option", ["group", "split_by"])
def test_libsvm_has_no_split_column(option, tmp_path):
    (tmp_path / "data.libsvm").write_text("1 1:2\n0 1:3\n")
    with pytest.raises(ValueError, match=f"no named columns; drop .*{option}"):
        gradfit.fit(tmp_path / "data.libsvm", test_size=0.5, **{option: "1"})
