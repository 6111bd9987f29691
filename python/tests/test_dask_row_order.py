"""Collections whose rows, or the order of their rows, differ between computations."""

from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import gradfit
from gradfit import _distributed

CHANGED_ROWS_PATTERN = r"partition \d: its rows differ.*persist"
CHANGED_ORDER_PATTERN = r"partition \d: its row order differs.*persist"


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, set_as_default=False
    ) as client:
        yield client


@pytest.fixture(params=["threads", "distributed"])
def scheduler(request):
    is_local = request.param == "threads"
    context = nullcontext() if is_local else request.getfixturevalue("client").as_current()
    with context, dask.config.set(scheduler=request.param):
        yield request.param


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    a, b, offset = rng.normal(size=(3, 800))
    y = 3 * a + 0.1 * rng.normal(size=800)
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "key": rng.integers(40, size=800),
            "weight": np.exp(b),
            "offset": offset,
            "events": rng.poisson(np.exp(a / 2 + offset)),
            "label": np.where(y + rng.logistic(size=800) > 1, "yes", "no"),
            "y": y,
        }
    )


def permute_rows(table):
    frame = dd.from_pandas(table, 4)
    return frame.map_partitions(lambda partition: partition.sample(frac=1), meta=frame._meta)


def randomize_third_partition(table):
    def add_noise(partition):
        return partition.assign(
            a=partition.a + np.random.default_rng().random() * (400 in partition.index)
        )

    frame = dd.from_pandas(table, 4)
    return frame.map_partitions(add_noise, meta=frame._meta)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (gradfit.Ridge(), "y"),
        (gradfit.Lasso(0.1), ["y", "offset"]),
        (gradfit.LogisticRegression(class_weight="balanced"), "label"),
    ],
    ids=str,
)
def test_permuted_frame_gives_local_fit_and_score(table, estimator, target):
    dask_data, local = (
        (data[["a", "b"]], data[target], data.weight) for data in (permute_rows(table), table)
    )
    expected = clone(estimator).fit(*local)
    assert_allclose(clone(estimator).fit(*dask_data).coef_, expected.coef_, atol=1e-5)
    assert expected.score(*dask_data) == pytest.approx(expected.score(*local))


@pytest.mark.usefixtures("scheduler")
def test_offsets_stay_aligned_with_rows(table):
    frame = permute_rows(table)
    actual, expected = (
        gradfit.PoissonRegressor().fit(data[["a"]], data.events, offset=data.offset)
        for data in (frame, table)
    )
    assert_allclose(actual.coef_, expected.coef_, atol=1e-5)
    assert_allclose(
        np.sort(actual.predict(frame[["a"]], frame.offset).compute()),
        np.sort(actual.predict(table[["a"]], table.offset)),
    )


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_permuted_array_gives_local_fit_and_score(table, convert):
    values = table[["a", "b", "y"]].to_numpy()
    array = da.from_array(values, (200, 3)).map_blocks(
        lambda block: np.random.default_rng().permutation(block), meta=values[:0]
    )
    dask_data, local = (
        (array[:, :2].map_blocks(convert), array[:, 2]),
        (values[:, :2], values[:, 2]),
    )
    expected = gradfit.Ridge().fit(*local)
    assert_allclose(gradfit.Ridge().fit(*dask_data).coef_, expected.coef_, atol=1e-5)
    assert expected.score(*dask_data) == pytest.approx(expected.score(*local))


OPERATIONS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(30)}), 3), on="key", broadcast=False
    ),
    "loc": lambda frame: frame.loc[100:500],
    "filter": lambda frame: frame[frame.b > 0].repartition(npartitions=3),
}


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_columns_stay_aligned_after_dask_operation(table, operation):
    frame = operation(dd.from_pandas(table, 4))
    actual = gradfit.LinearRegression().fit(frame[["a"]], frame.y)
    predicted, local = actual.predict(frame[["a"]]).compute(), frame.compute()
    expected = gradfit.LinearRegression().fit(local[["a"]], local.y)
    assert_allclose(actual.coef_, expected.coef_)
    assert_allclose(np.sort(predicted), np.sort(expected.predict(local[["a"]])))


def test_unseeded_random_split_is_shared_by_columns(table):
    frame, _ = dd.from_pandas(table, 4).merge(table[["b"]], on="b").random_split([0.5, 0.5])
    actual = gradfit.LinearRegression().fit(frame[["a"]], frame.y, frame.weight)
    assert actual.coef_[0] == pytest.approx(3, abs=0.1)


@pytest.mark.usefixtures("scheduler")
def test_independently_ordered_targets_are_rejected(table):
    model = gradfit.Ridge().fit(table[["a"]], table.y)
    frame = permute_rows(table)
    # Dask optimizes a frame's graph when it makes an array, which duplicates the permutation.
    arrays = [data.to_dask_array(lengths=True) for data in (frame[["a"]], frame.y)]
    for X, y in ((frame[["a"]], table.y), arrays):
        with pytest.raises(ValueError, match=CHANGED_ROWS_PATTERN):
            gradfit.Ridge().fit(X, y)
    with pytest.raises(ValueError, match=CHANGED_ROWS_PATTERN):
        model.score(frame[["a"]], table.y)


@pytest.mark.usefixtures("scheduler")
def test_error_names_partition_whose_values_change(table):
    frame = randomize_third_partition(table)
    with pytest.raises(ValueError, match=r"partition 2: its rows differ.*persist"):
        gradfit.Ridge().fit(frame[["a"]], frame.y)
    frame = frame.persist()
    assert gradfit.Ridge().fit(frame[["a"]], frame.y).status_ == "converged"


def test_changing_row_count_is_rejected(table):
    def sample_rows(partition):
        return partition[np.random.default_rng().random(len(partition)) < 0.5]

    frame = dd.from_pandas(table[["a", "y"]], 8).map_partitions(sample_rows)
    with pytest.raises(ValueError, match=CHANGED_ROWS_PATTERN):
        gradfit.Ridge().fit(frame[["a"]], frame.y)
    with pytest.raises(ValueError, match=CHANGED_ROWS_PATTERN):
        gradfit.fit(frame)


def test_changing_column_of_table_is_rejected_unless_ignored(table):
    frame = randomize_third_partition(table[["a", "b", "y"]])
    with pytest.raises(ValueError, match="partition 2: its rows differ"):
        gradfit.fit(frame)
    expected = gradfit.fit(table[["b", "y"]])
    assert gradfit.fit(frame, ignore="a").coefficients == pytest.approx(expected.coefficients)


@pytest.mark.usefixtures("scheduler")
def test_permuted_table_gives_local_model(table):
    actual, expected = (gradfit.fit(data, "y") for data in (permute_rows(table), table))
    assert actual.coefficients == pytest.approx(expected.coefficients, abs=1e-6)
    assert expected.score(permute_rows(table)) == pytest.approx(expected.score(table))


@pytest.mark.parametrize("options", [{"test_size": 0.25}, {"l2": "cv"}], ids=str)
def test_split_of_permuted_table_needs_stored_partitions(table, scheduler, options):
    frame = permute_rows(table[["a", "y"]])
    if scheduler == "threads":
        with pytest.raises(ValueError, match=CHANGED_ORDER_PATTERN):
            gradfit.fit(frame, **options)
        frame = frame.persist()
    assert gradfit.fit(frame, **options).coefficients["a"] == pytest.approx(3, abs=0.03)


def test_early_stopping_rejects_changing_row_order(table):
    frame = permute_rows(table)
    with pytest.raises(ValueError, match=CHANGED_ORDER_PATTERN):
        gradfit.GDRegressor(early_stopping=True).fit(frame[["a"]], frame.y)


@pytest.mark.parametrize("scheduler", ["distributed"], indirect=True)
def test_split_rejects_reordering_after_worker_loss(table, scheduler, client, monkeypatch):
    original_reduce = _distributed.DaskTransport.reduce_arrays

    def restart_workers_and_reduce(transport, request):
        monkeypatch.undo()
        client.restart_workers(list(client.nthreads()))
        return original_reduce(transport, request)

    monkeypatch.setattr(_distributed.DaskTransport, "reduce_arrays", restart_workers_and_reduce)
    with pytest.raises(ValueError, match=CHANGED_ORDER_PATTERN):
        gradfit.fit(permute_rows(table[["a", "y"]]), test_size=0.25)


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
def test_each_column_type_has_stable_fingerprint(table):
    typed = table[["a", "y"]].assign(
        lists=[[k % 2] for k in table.key],
        category=table.label.astype("category"),
        nullable=table.key.astype("Int64").mask(table.key == 0),
        arrow=table.b.astype("double[pyarrow]"),
        flag=table.b > 0,
        day=pd.to_datetime(table.events, unit="D", utc=True),
    )
    with dask.config.set({"dataframe.convert-string": False}):
        actual = gradfit.fit(permute_rows(typed), "y")
    assert actual.coefficients == pytest.approx(gradfit.fit(typed, "y").coefficients, abs=1e-6)
