"""The data of each benchmark, and the objective that every library must minimise."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import TfidfTransformer

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class Problem:
    """Minimise the summed loss (half the squared error) plus ``strength`` times the penalty."""

    X: Any
    y: Any  # For the logistic loss, class indices from 0.
    is_logistic: bool
    strength: float = 1.0  # 1/C, or Ridge's alpha.
    has_intercept: bool = True
    l1_ratio: float = 0.0
    weights: Any = None

    @property
    def is_softmax(self) -> bool:
        return self.is_logistic and bool(self.y.max() > 1)

    @property
    def row_weights(self) -> Any:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def reshape_parameters(self, coef: Any, intercept: Any) -> tuple[Any, Any]:
        """Returns `coef` with one column per output, and `intercept` with one entry per output."""
        columns = np.asarray(coef, np.float64).reshape(-1, self.X.shape[1]).T
        return columns, np.zeros(columns.shape[1]) + np.ravel(intercept)

    def compute_losses(self, margins: Any) -> Any:
        if self.is_softmax:
            target_margins = np.take_along_axis(margins, self.y.astype(int)[:, None], axis=1)
            return special.logsumexp(margins - target_margins, axis=1)
        if self.is_logistic:
            return np.logaddexp(0, (1 - 2 * self.y) * margins[:, 0])
        return np.square(margins[:, 0] - self.y) / 2

    def compute_objective(self, coef: Any, intercept: Any) -> float:
        coef, intercept = self.reshape_parameters(coef, intercept)
        loss = self.row_weights @ self.compute_losses(self.X @ coef + intercept)
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * np.sum(coef**2) / 2
        return float(loss + self.strength * penalty)

    def sample_rows(self, row_count: int) -> "Problem":
        """Returns evenly spaced rows, so that a sample of sorted data has several classes."""
        row_indices = np.linspace(0, len(self.y) - 1, min(row_count, len(self.y))).astype(int)
        weights = None if self.weights is None else self.weights[row_indices]
        return replace(self, X=self.X[row_indices], y=self.y[row_indices], weights=weights)

    @property
    def size(self) -> str:
        return "{:,} × {:,}".format(*self.X.shape)


def make_correlated_problem(
    row_count: int,
    column_count: int,
    *,
    is_logistic: bool,
    is_unscaled: bool = False,
    class_count: int = 2,
    active_fraction: float = 1,
    bias: float = 0,
    seed: int = 0,
) -> Problem:
    """Independent noise plus five shared factors. `is_unscaled` adds random offsets and scales."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count))
    X += rng.standard_normal((row_count, 5)) @ rng.standard_normal((5, column_count))
    coef = rng.standard_normal(column_count if class_count == 2 else (column_count, class_count))
    coef[max(1, round(active_fraction * column_count)) :] = 0
    score = X @ coef
    score = 2 * score / score.std() + bias
    if class_count > 2:
        y = np.argmax(score + rng.gumbel(size=score.shape), axis=1).astype(np.float64)
    elif is_logistic:
        y = (score + rng.logistic(size=row_count) > 0).astype(np.float64)
    else:
        y = score + rng.standard_normal(row_count)
    if is_unscaled:
        X += rng.uniform(-10, 10, column_count)
        X *= 10 ** rng.uniform(-1, 3, column_count)
    return Problem(X, y, is_logistic)


def add_l1_penalty(problem: Problem, fraction: float, l1_ratio: float = 1) -> Problem:
    """Sets the penalty to `fraction` of the smallest L1 penalty that zeroes every coefficient."""
    targets = problem.y[:, None]
    if problem.is_softmax:
        targets = targets == np.arange(problem.y.max() + 1)
    gradient = problem.X.T @ (targets - targets.mean(axis=0))
    return replace(problem, l1_ratio=l1_ratio, strength=fraction * float(np.abs(gradient).max()))


def make_lasso_problem() -> Problem:
    """A tenth of the true coefficients are nonzero, and about as many at the optimum."""
    return add_l1_penalty(
        make_correlated_problem(60_000, 1000, is_logistic=False, active_fraction=0.1), 0.002
    )


def make_text_like_problem(
    row_count: int, column_count: int, strength: float, l1_ratio: float = 0, seed: int = 0
) -> Problem:
    """Unit-length tf-idf rows of about 55 entries, with shuffled Zipf column frequencies."""
    rng = np.random.default_rng(seed)
    words_per_row = 66
    frequency = rng.permutation(1 / np.arange(1, column_count + 1))
    column_indices = rng.choice(
        column_count, row_count * words_per_row, p=frequency / frequency.sum()
    ).astype(np.int32)
    indptr = np.arange(0, column_indices.size + 1, words_per_row, dtype=np.int32)
    counts = sparse.csr_matrix(
        (np.ones(column_indices.size), column_indices, indptr), (row_count, column_count)
    )
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    X.sort_indices()
    score = X @ rng.standard_normal(column_count)
    y = 4 * (score - np.median(score)) + rng.logistic(size=row_count) > 0
    return Problem(X, y.astype(np.float64), True, strength, has_intercept=False, l1_ratio=l1_ratio)


def load_breast_cancer_problem() -> Problem:
    X, y = load_breast_cancer(return_X_y=True)
    return Problem(X, y.astype(np.float64), True)


def _load_fashion() -> tuple[Any, Any]:
    def read_idx(name: str, header_size: int) -> Any:
        return np.frombuffer(
            gzip.decompress((FASHION_DIRECTORY / name).read_bytes()), np.uint8, offset=header_size
        )

    X = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28 * 28) / 255
    return X, read_idx("train-labels-idx1-ubyte.gz", 8).astype(np.float64)


def load_fashion_problem() -> Problem:
    """T-shirts against the other nine classes."""
    X, y = _load_fashion()
    return Problem(X, (y == 0).astype(np.float64), True)


def load_fashion_softmax_problem() -> Problem:
    X, y = _load_fashion()
    return Problem(X[:10_000].copy(), y[:10_000], True, strength=10)
