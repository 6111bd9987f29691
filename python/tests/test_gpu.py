"""CuPy and PyTorch arrays on a real GPU, for scripts/test-gpu. They are skipped without one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import gradfit

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)


@pytest.fixture(params=["torch", "cupy"])
def to_device(request):
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    return lambda array: torch.from_numpy(array).cuda()


def make_rows(class_count=0, row_count=5000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 12)) + rng.normal(size=(row_count, 1))
    scores = X[:, :3] @ [0.5, -0.3, 0.2] + rng.normal(size=row_count)
    y = np.exp(scores / 2)
    if class_count:
        y = 3 + np.searchsorted(np.quantile(y, np.arange(1, class_count) / class_count), y)
    return X, y, rng.uniform(0, 2, row_count)


@pytest.mark.parametrize(
    "estimator",
    [
        gradfit.LinearRegression(),
        gradfit.Ridge(positive=True),
        gradfit.Lasso(0.01),
        gradfit.LassoCV(alphas=5),
        gradfit.PoissonRegressor(),
        gradfit.GammaRegressor(),
        gradfit.TweedieRegressor(power=1.5),
        gradfit.GDRegressor(),
        gradfit.LogisticRegression(class_weight="balanced"),
        gradfit.LogisticRegressionCV(Cs=3, scoring="accuracy"),
    ],
    ids=repr,
)
def test_estimator_matches_cpu(estimator, to_device):
    for class_count in (2, 5) if is_classifier(estimator) else (0,):
        arrays = make_rows(class_count)
        device_arrays = [to_device(array) for array in arrays]
        expected = clone(estimator).fit(*arrays)
        actual = clone(estimator).set_params(device="cuda").fit(*device_arrays)
        assert actual.status_ == expected.status_
        assert_allclose(actual.coef_, expected.coef_, atol=1e-4)
        assert actual.score(*device_arrays) == pytest.approx(expected.score(*arrays), abs=1e-3)
        restored = pickle.loads(pickle.dumps(actual))
        assert_allclose(actual.predict(device_arrays[0]), restored.predict(arrays[0]), atol=1e-12)


def test_each_column_of_y_is_fitted(to_device):
    X, y, weights = make_rows()
    targets = np.column_stack([y, weights])
    actual = gradfit.Ridge(device="cuda").fit(to_device(X), to_device(targets))
    assert_allclose(actual.coef_, gradfit.Ridge().fit(X, targets).coef_, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transposed_and_sliced_arrays_match_host_arrays(to_device, dtype):
    X, y, _ = make_rows(2)
    X = X.astype(dtype)
    expected = gradfit.LogisticRegression(device="cuda").fit(X[1::2, 1::3], y[1::2])
    for array in (to_device(X), to_device(X.T.copy()).T):
        actual = clone(expected).fit(array[1::2, 1::3], y[1::2])
        assert_allclose(actual.coef_, expected.coef_, atol=1e-10)


def test_fit_waits_for_the_stream_that_writes_the_array():
    X, y, _ = make_rows()
    expected = gradfit.Ridge(device="cuda").fit(X, y)
    source = torch.from_numpy(X).cuda()
    array = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        array.copy_(source)
        assert_array_equal(clone(expected).fit(array, y).coef_, expected.coef_)


def test_array_is_used_in_place_and_lack_of_memory_is_an_error():
    X = torch.randn(1_000_000, 250, device="cuda")
    y = (X[:, 0] + torch.randn(len(X), device="cuda")).cpu().numpy()
    estimator = gradfit.GDRegressor(learning_rate=0.4, device="cuda").fit(X, y)
    torch.cuda.empty_cache()
    free_bytes = torch.cuda.mem_get_info()[0]
    filler = torch.empty(free_bytes - X.nbytes // 2, dtype=torch.uint8, device="cuda")
    assert_array_equal(clone(estimator).fit(X, y).coef_, estimator.coef_)
    with pytest.raises(ValueError, match="too little free memory for an array of 1000"):
        estimator.fit(X.cpu().numpy(), y)
    del filler
    torch.cuda.empty_cache()
    assert torch.cuda.mem_get_info()[0] > free_bytes - 2**22  # Half of one per-row array.
    assert estimator.fit(X, y).coef_[0] == pytest.approx(1, abs=0.01)


def test_invalid_input_names_the_cause(to_device):
    X, y, _ = make_rows()
    X[4321, 7] = np.inf
    with pytest.raises(ValueError, match=r"X\[4321, 7\] is infinity"):
        gradfit.Ridge(device="cuda").fit(to_device(X), y)
    with pytest.raises(ValueError, match="X is in the memory of a GPU"):
        gradfit.Ridge().fit(to_device(X), y)


def test_table_is_fitted_unless_it_has_categories_or_is_streamed():
    X, y, _ = make_rows(row_count=50_000)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.loc[::7, "x1"] = np.nan
    actual, expected = (
        gradfit.fit(table, l2="cv", plots=True, device=name).info for name in ("cuda", "cpu")
    )
    assert actual["objective"] == pytest.approx(expected["objective"], rel=1e-9)
    assert actual["options"] == expected["options"]
    with pytest.raises(ValueError, match="'group' is a category"):
        gradfit.fit(table.assign(group=np.where(y > 1, "a", "b")), target="y", device="cuda")
    with pytest.raises(ValueError, match="streamed or partitioned"):
        gradfit.fit(table, memory="1MB", device="cuda")
