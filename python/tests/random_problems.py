"""Seeded regression problems with the numerical difficulties of real data."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

LOSSES = ("squared", "logistic", "softmax", "poisson", "gamma", "tweedie", "huber")
# One seed in this many is a large problem. Only those use the sampled and iterative Hessians.
LARGE_SEED_INTERVAL = 20


@dataclass
class Problem:
    loss: str
    X: np.ndarray  # Doubles that are exactly representable in the `storage` format.
    y: np.ndarray
    storage: str
    weights: np.ndarray | None
    offsets: np.ndarray | None
    has_intercept: bool
    standardize: bool
    class_count: int  # 0 for a continuous target.
    loss_parameter: float | None  # Tweedie's power or Huber's epsilon, if the fit is given one.
    l1: float = 0.0
    l2: float = 0.0
    lower_bounds: np.ndarray | None = None
    upper_bounds: np.ndarray | None = None

    def to_storage_format(self):
        X = self.X.astype(np.float32 if "32" in self.storage else np.float64)
        return sparse.csr_array(X) if "csr" in self.storage else np.array(X, order=self.storage[0])

    def __str__(self):
        names = ["has_intercept", "standardize", "weights", "offsets", "lower_bounds"]
        enabled = [
            name
            for name in names
            if not any(getattr(self, name) is unset for unset in (None, False))
        ]
        penalty = f"l1={self.l1:.2g} l2={self.l2:.2g}"
        return f"{self.loss} {self.X.shape} {self.storage} {penalty} {' '.join(enabled)}"


def _draw_shape(rng, loss, is_large):
    if not is_large:
        if rng.random() < 0.15:
            return rng.integers(8, 30), rng.integers(30, 50)
        return int(10 ** rng.uniform(1.3, 2.8)), rng.integers(1, 16)
    if loss == "softmax":
        return [(12000, 20), (1200, 120), (100, 200)][rng.integers(3)]
    return [(30000, 40), (8000, 120), (1500, 500), (150, 800)][rng.integers(4)]


def _draw_columns(rng, row_count, column_count, is_sparse):
    """Returns columns of magnitude near 1, and a mask of the exactly linearly dependent ones."""
    Z = rng.normal(size=(row_count, column_count))
    Z += rng.choice([0, 0, 1, 10]) * rng.normal(size=(row_count, 1))
    Z /= Z.std()
    if is_sparse:
        Z *= rng.random(Z.shape) < rng.uniform(0.05, 0.6)
    is_dependent = np.zeros(column_count, bool)
    unused_indices = list(rng.permutation(column_count))
    for kind in rng.integers(8, size=rng.integers(5)):
        if len(unused_indices) < 3:
            break
        a, b, c = unused_indices[-3:]
        del unused_indices[-1 if kind < 4 else -3 :]
        if kind == 0:  # A rare level.
            Z[:, c] = 0
            Z[rng.choice(row_count, rng.integers(1, 6)), c] = 1
        elif kind == 1:  # Heavy tails.
            Z[:, c] *= np.exp(2 * rng.normal(size=row_count)) / 5
        elif kind == 2:
            Z[:, c] = rng.integers(2)
        elif kind == 3:
            Z[:, c] = rng.poisson(1, row_count)
        elif kind == 4:  # A complete one-hot encoding.
            Z[:, [a, b, c]] = np.eye(3)[rng.choice(3, row_count, p=[0.8, 0.17, 0.03])]
        elif kind == 5:  # A near duplicate.
            Z[:, c] = Z[:, a] * (1 + 10 ** rng.uniform(-6, -2) * rng.normal(size=row_count))
        else:  # A duplicate or a sum, rounded to multiples of 1/64 so that it is exact.
            Z[:, [a, b]] = np.round(64 * Z[:, [a, b]]) / 64
            Z[:, c] = Z[:, a] + (kind == 6) * Z[:, b]
            is_dependent[[a, b, c]] = True
    return Z, is_dependent


def _make_rows_separable(rng, Z, is_dependent):
    """Modifies the first columns of `Z` so that their signed sum separates some rows.

    The separation may need an intercept. Returns a mask of those rows.
    """
    row_count, column_count = Z.shape
    is_separated = rng.random(row_count) < rng.choice([0.03, 0.3])
    is_separated[:5] = False
    last_index = min(column_count, rng.integers(1, 5)) - 1
    Z[:, :last_index] = np.round(8 * Z[:, :last_index]) / 8
    margins = is_separated * rng.integers(1, rng.choice([2, 30]), row_count)
    Z[:, last_index] = Z[:, :last_index].sum(axis=1) + margins + rng.integers(2)
    is_dependent[: last_index + 1] = True
    return is_separated


def _shift_and_scale(rng, Z, is_dependent, is_float32, has_intercept):
    """Returns `Z` with a random shift and scale applied to each column, and the scales."""
    column_count = Z.shape[1]
    scales = 10 ** (rng.choice([0, 3, 12]) * rng.uniform(-1, 1, column_count))
    scales[is_dependent] = 2 ** np.round(np.log2(scales[is_dependent]))
    # Without an intercept, large shifts make the columns nearly collinear.
    max_exponent = 3 if is_float32 or not has_intercept else 9
    shifts = np.round(10 ** rng.uniform(0, max_exponent, column_count)) * rng.choice(
        [-1, 1], column_count
    )
    shifts *= rng.random(column_count) < rng.choice([0, 0.3, 1])
    X = (Z + shifts) * scales
    return X.astype(np.float32).astype(float) if is_float32 else X, scales


def _draw_labels(rng, margins, class_count):
    row_count = len(margins)
    margins[:, 0] -= rng.choice([0, 0, np.log(row_count / 3)])  # A rare class.
    y = np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)
    y[:class_count] = np.arange(class_count)
    return y.astype(float)


def _draw_continuous_targets(rng, loss, margins):
    """Returns the targets, their scale, and the loss parameter."""
    row_count = len(margins)
    target_scale = 10 ** (rng.choice([0, 0, 3, 12]) * rng.uniform(-1, 1))
    if loss in ("squared", "huber"):
        noise = 10 ** rng.uniform(-4, 0.5)
        errors = rng.standard_t(rng.choice([1.5, 30]), row_count)
        y = target_scale * (margins + noise * errors + rng.choice([0, 0, 1e4]))
        epsilon = target_scale * noise * 10 ** rng.uniform(-1, 1)
        return y, target_scale, epsilon if loss == "huber" and rng.random() < 0.6 else None
    means = np.exp(np.clip(margins, -6, 6) + rng.choice([-2, 0, 3]))
    if loss == "gamma":
        return (
            target_scale * means * rng.gamma(rng.choice([0.5, 5]), size=row_count),
            target_scale,
            None,
        )
    y = rng.poisson(means).astype(float)
    y[0] = max(y[0], 1)
    if loss == "poisson":
        return target_scale * y, target_scale, None
    return target_scale * rng.gamma(2 * y), target_scale, rng.uniform(1.05, 1.95)


def _add_penalty(rng, problem, gradient_scale, margin_scale):
    """Sets random penalties, relative to the typical magnitudes of a gradient and a margin."""
    kind = rng.choice(["none", "none", "l2", "l1", "both"])
    if kind in ("l1", "both"):
        problem.l1 = gradient_scale * 10 ** rng.uniform(-5, -0.5)
    if kind in ("l2", "both"):
        problem.l2 = gradient_scale / margin_scale * 10 ** rng.uniform(-7, 1)


def _add_bounds(rng, problem, bound_scales):
    """Sets random bounds on the coefficients, with the magnitudes in `bound_scales`."""
    column_count = len(bound_scales)
    problem.lower_bounds, problem.upper_bounds = (
        np.full(column_count, -np.inf),
        np.full(column_count, np.inf),
    )
    if rng.random() < 0.4:
        problem.lower_bounds[:] = 0
        return
    bounds = np.sort(
        rng.normal(size=(2, column_count)) * (rng.random((2, column_count)) < 0.7), axis=0
    )
    has_bound = rng.random((2, column_count)) < 0.5
    problem.lower_bounds[has_bound[0]], problem.upper_bounds[has_bound[1]] = (
        (bounds[0] * bound_scales)[has_bound[0]],
        (bounds[1] * bound_scales)[has_bound[1]],
    )


def make_random_problem(seed):
    """Returns the problem for `seed`. Tests name seeds, so the order of draws must not change."""
    rng = np.random.default_rng(seed)
    loss = LOSSES[seed % len(LOSSES)]
    row_count, column_count = _draw_shape(
        rng, loss, seed % LARGE_SEED_INTERVAL == LARGE_SEED_INTERVAL - 1
    )
    storage = rng.choice(["C", "F", "C32", "F32", "csr", "csr", "csr32"])
    has_intercept = bool(rng.random() < 0.75)
    Z, is_dependent = _draw_columns(rng, row_count, column_count, "csr" in storage)
    can_separate = loss in ("logistic", "softmax", "poisson", "tweedie")
    separated_rows = (
        _make_rows_separable(rng, Z, is_dependent) if can_separate and rng.random() < 0.25 else []
    )
    X, scales = _shift_and_scale(rng, Z, is_dependent, "32" in storage, has_intercept)

    class_count = {"logistic": 2, "softmax": rng.integers(3, 6)}.get(loss, 0)
    true_coefficients = rng.normal(size=(column_count, max(class_count, 1))) * (
        rng.random((column_count, 1)) < 0.6
    )
    margins = Z @ true_coefficients * rng.choice([0.3, 1, 3]) / np.sqrt(column_count)
    offsets = rng.normal(size=row_count) if loss != "softmax" and rng.random() < 0.25 else None
    if offsets is not None:
        margins[:, -1] += offsets
    if class_count:
        y, target_scale, loss_parameter = _draw_labels(rng, margins, class_count), 1, None
    else:
        y, target_scale, loss_parameter = _draw_continuous_targets(rng, loss, margins[:, 0])
    y[separated_rows] = 0

    weights = None
    if rng.random() < 0.4:
        weights = np.exp(rng.choice([0.5, 3]) * rng.normal(size=row_count))
        weights[5:] *= rng.random(row_count - 5) < rng.choice([0.8, 1])
        weights *= 10 ** rng.uniform(-6, 6)
    margin_scale = target_scale if loss in ("squared", "huber") else 1
    if offsets is not None:
        offsets *= margin_scale
    standardize = bool(rng.random() < 0.7)
    problem = Problem(
        loss,
        X,
        y,
        storage,
        weights,
        offsets,
        has_intercept,
        standardize,
        class_count,
        loss_parameter,
    )
    gradient_scale = target_scale ** {"gamma": 0, "tweedie": 2 - (loss_parameter or 0)}.get(loss, 1)
    _add_penalty(rng, problem, gradient_scale, margin_scale)
    if loss != "softmax" and rng.random() < 0.3:
        # A bound that forced a large margin would overflow an exponential at every feasible point.
        max_abs_deviation = np.abs(X - has_intercept * np.median(X, axis=0)).max(axis=0)
        _add_bounds(
            rng,
            problem,
            3 * margin_scale / np.maximum(max_abs_deviation, scales) / np.sqrt(column_count),
        )
    return problem


def make_many_class_problem(seed: int) -> Problem:
    """Returns a dense softmax problem with an L2 penalty, large enough for Newton-CG."""
    rng = np.random.default_rng([seed, 1])
    class_count = int(6 * 25 ** rng.random())
    column_count = max(3, int(rng.integers(250, 700)) // class_count)
    row_count = int(rng.integers(max(4 * class_count, 3 * column_count), 1500))
    storage = rng.choice(["C", "F", "C32", "F32"])
    has_intercept = bool(rng.random() < 0.75)
    Z, is_dependent = _draw_columns(rng, row_count, column_count, is_sparse=False)
    # Without an intercept, shifted columns are too collinear for a reference in double precision.
    X = Z.astype(np.float32).astype(float)
    if has_intercept:
        X = _shift_and_scale(rng, Z, is_dependent, "32" in storage, has_intercept)[0]

    # Groups of similar classes make the Hessian far from block diagonal.
    group_size = rng.choice([1, 5])
    coefficients = rng.normal(size=(column_count, class_count))
    coefficients += 2 * coefficients[:, np.arange(class_count) // group_size * group_size]
    margins = Z @ coefficients * rng.choice([0.1, 0.5, 3]) / np.sqrt(column_count)
    margins -= rng.choice([0, 1.5]) * np.log(1 + np.arange(class_count))
    y = _draw_labels(rng, margins, class_count)
    weights = None
    if rng.random() < 0.4:
        weights = np.exp(rng.choice([0.5, 2]) * rng.normal(size=row_count))
        weights[class_count:] *= rng.random(row_count - class_count) < rng.choice([0.8, 1])
    standardize = bool(rng.random() < 0.8 or X.std(axis=0).max() > 1e3)
    l2 = 10 ** rng.uniform(-6, 0)
    return Problem(
        "softmax",
        X,
        y,
        storage,
        weights,
        None,
        has_intercept,
        standardize,
        class_count,
        None,
        l2=l2,
    )
