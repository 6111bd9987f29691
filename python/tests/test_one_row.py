"""Predictions of few rows, which take shorter paths, have the bits of a batch prediction."""

import copy
import datetime as dt
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gradfit
from gradfit._columns import convert_to_table

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")


def make_frame(row_count, level_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "shop": pd.Categorical(
                [f"Shop {k}" for k in rng.integers(level_count, size=row_count)]
            ),
            "code": rng.integers(5, size=row_count),
            "country": rng.choice(["NA", "SE", "no"], row_count),
            "member": rng.random(row_count) < 0.5,
            "count": rng.integers(100, size=row_count),
            **{f"x{j}": rng.normal(size=row_count) for j in range(9)},
        }
    )
    frame.loc[::5, "x0"] = np.nan
    frame.loc[::7, "shop"] = None
    return frame


@pytest.mark.parametrize("class_count", [0, 2, 7])
def test_each_row_format_matches_batch(class_count):
    train = make_frame(3000, 300, seed=0)
    score = train.x1 + train.code + train.shop.cat.codes % 3
    target = np.floor(score) % class_count if class_count else score
    loss = "logistic" if class_count else "squared"
    model = gradfit.fit(train.assign(y=target), categorical="code", loss=loss, l2=0.01)
    new = make_frame(40, 600, seed=1)
    new.loc[::3, ["x2", "country"]] = [np.nan, "se."]
    predict = model.predict_proba if class_count else model.predict
    expected = predict(pa.table(new))
    records = new.to_dict("records")
    for index, record in enumerate(records):
        for row in (
            record,
            [record],
            new.iloc[[index]],
            new.iloc[index],
            pa.table(new)[index:][:1],
        ):
            assert_array_equal(predict(row), expected[index : index + 1])
    assert_array_equal(predict(records[:20]), expected[:20])
    assert_array_equal(predict(new[:20]), expected[:20])


@pytest.mark.parametrize(
    "cells",
    [
        [1, 2.5, None, float("nan")],
        [2**53 + 1, 2**53, np.int8(3), None],
        [2**53 + 1, 2.5, 1, 3],
        [2**64, 1, 3, None],
        [True, 2.5, "a", None],
        [True, False, None, np.True_],
        [np.float32(0.1), 2.5, 1, 3],
        ["NA", " a ", "", None],
        [dt.date(2024, 1, 2), None, None, None],
    ],
    ids=repr,
)
def test_short_list_is_read_as_arrow_reads_it(cells):
    levels = ["1", "2.5", "3", "0.1", "a", "NA", "true", "2024-01-02", str(2**53 + 1), str(2**64)]
    model = gradfit.fit({"c": levels * 2, "y": list(range(10)) * 2}, categorical="c", l2=0.01)
    expected = model.predict(convert_to_table({"c": cells}))
    assert_array_equal(model.predict({"c": cells}), expected)
    assert_array_equal(model.predict(pd.DataFrame({"c": cells}, dtype=object)), expected)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "Float64", "Sparse[float]", "category"])
def test_small_frame_matches_levels_of_its_dtype(dtype):
    frame = pd.DataFrame({"dose": [0.1, 0.2, 0.7] * 20, "y": [1, 5, 2] * 20})
    frame["dose"] = frame.dose.astype("float32" if dtype == "category" else float).astype(dtype)
    model = gradfit.fit(frame, categorical="dose", l2=0)
    assert model.predict(frame[:3]) == pytest.approx([1, 5, 2])


def test_few_rows_do_not_convert_unused_categories():
    column = pd.Categorical.from_codes([900, 5], [f"level {k}" for k in range(1000)])
    [array] = convert_to_table({"c": column})["c"].chunks
    assert array.to_pylist() == ["level 900", "level 5"]
    assert len(array.dictionary) == 2


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize("index_step", [1, 100_000])
def test_libsvm_row_matches_batch(class_count, index_step):
    rng = np.random.default_rng(2)
    lines = [
        f"{row % class_count} "
        + " ".join(f"{j * index_step}:{rng.normal()}" for j in rng.choice(3000, 6, replace=False))
        for row in range(320)
    ]
    model = gradfit.fit(io.StringIO("\n".join(lines[:300])), loss="logistic")
    expected = model.predict_proba(io.StringIO("\n".join(lines[300:])))
    assert_array_equal([model.predict_proba(io.StringIO(x))[0] for x in lines[300:]], expected)


@pytest.mark.parametrize("column_count", [1, 7, 8, 37, 700])
def test_array_row_with_many_classes_matches_batch(column_count):
    rng = np.random.default_rng(3)
    model = gradfit.LogisticRegression().fit(rng.normal(size=(30, column_count)), np.arange(30) % 3)
    model.coef_, model.intercept_ = rng.normal(size=(531, column_count)), rng.normal(size=531)
    X = rng.normal(size=(24, column_count))
    for batch in (X, X.astype(np.float32), sparse.csr_array(X * (rng.random(X.shape) < 0.02))):
        expected = model.decision_function(batch)
        for rows in (slice(0, 1), slice(5, 8), slice(17, 24)):
            assert_array_equal(model.decision_function(batch[rows]), expected[rows])


def test_concurrent_first_calls_and_copies_agree():
    model = gradfit.fit(make_frame(3000, 300, seed=0), "x1")
    new = make_frame(64, 600, seed=1)
    expected = pickle.loads(pickle.dumps(model)).predict(new)
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(model.predict, new.to_dict("records")))
    assert_array_equal(np.concatenate(results), expected)
    assert_array_equal(copy.deepcopy(model).predict(new), expected)
