"""Pickles written by gradfit 0.4 load completely and predict what that release predicted."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gradfit

# Maps a name to the pickle, an input, the name of a method, and that method's result in 0.4.
CASES = pickle.loads((Path(__file__).parents[2] / "tests/data/pickles-0.4.pkl").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_released_pickle_predicts_same(name):
    serialized, data, method, expected = CASES[name]
    model = pickle.loads(serialized)
    assert type(model) is getattr(gradfit, name.split("-")[0])
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        # The last bits depend on the processor's vector width.
        assert_allclose(getattr(loaded, method)(data), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("Model")])
def test_released_estimator_has_all_parameters_and_refits(name, make_problem):
    model = pickle.loads(CASES[name][0])
    assert set(model.get_params()) <= set(vars(model))
    assert repr(model) == repr(clone(model))
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    X, y = make_problem(model, row_count=60)
    assert_array_equal(clone(model).fit(X, y).coef_, model.fit(X, y).coef_)


def test_released_pickle_keeps_statistics():
    model = pickle.loads(CASES["Model"][0])
    assert len(model.statistics["estimates"]) >= 5


def test_released_pickle_resumes_partial_fit():
    serialized, X, _, margins = CASES["SGDClassifier-partial-sparse"]
    model = pickle.loads(serialized)
    step_count = model.t_
    model.partial_fit(X, margins > 0)
    assert model.t_ == step_count + len(X)
