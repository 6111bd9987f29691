import signal
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.utils import get_tags

matplotlib.use("agg")
# A shell's background job ignores SIGINT, so tests that interrupt an unbounded fit would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def repository_root():
    return Path(__file__).parents[2]


@pytest.fixture
def load_example(repository_root):
    """Returns a function that reads X and y from a CSV file in `examples`."""

    def load_csv(name):
        table = np.loadtxt(repository_root / "examples" / name, delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1]

    return load_csv


@pytest.fixture
def make_problem():
    """Returns a function that generates seeded X and a target y that suits the estimator.

    X contains zeros, and its values are exactly representable in float32.
    """

    def make_data(estimator, seed=0, row_count=300, column_count=5):
        rng = np.random.default_rng(seed)
        X = np.round(64 * rng.normal(size=(row_count, column_count))) / 64
        X *= rng.random(X.shape) < 0.7
        y = X @ rng.normal(size=column_count) / 2 + rng.logistic(size=row_count) + 0.5
        if get_tags(estimator).target_tags.positive_only:
            return X, np.exp(y / 4)
        return X, (y > 0).astype(int) if is_classifier(estimator) else y

    return make_data
