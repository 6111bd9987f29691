"""Tables with large categories, and the objective that every library must minimise on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse, special

Loss = Literal["squared", "poisson", "logistic"]
Codes = Any  # An integer array with one entry per row.


@dataclass(frozen=True)
class TableProblem:
    """Minimise the mean of half the deviance, plus ``l2`` / 2 times the squared coefficients."""

    table: pd.DataFrame  # Numeric columns, categorical columns, then the target "y".
    loss: Loss
    l2: float = 0
    has_standard_errors: bool = False

    @property
    def numeric_names(self) -> list[str]:
        return list(self.table.select_dtypes("float").columns[:-1])

    @property
    def category_names(self) -> list[str]:
        return list(self.table.select_dtypes("category"))

    @property
    def y(self) -> Any:
        return self.table["y"].to_numpy()

    @property
    def formula(self) -> str:
        return f"y ~ {' + '.join(self.numeric_names)} | {' + '.join(self.category_names)}"

    @property
    def size(self) -> str:
        counts = (len(self.table[name].cat.categories) for name in self.category_names)
        return f"{len(self.table):,} rows; {' × '.join(f'{count:,}' for count in counts)} levels"

    def encode_one_hot(self) -> Any:
        """Returns a CSR matrix of the numeric columns and an indicator for every level."""
        row_count = len(self.table)
        indicators = (
            sparse.csr_matrix(
                (np.ones(row_count), self.table[name].cat.codes, range(row_count + 1))
            )
            for name in self.category_names
        )
        return sparse.hstack([self.table[self.numeric_names].to_numpy(), *indicators], "csr")

    def compute_objective(self, get_means: Callable[[], Any], get_squared_norm: Any) -> float:
        """The arguments are functions, so that the time to extract a solution is not counted."""
        means = get_means()
        if self.loss == "poisson":
            losses = special.xlogy(self.y, self.y / means) - self.y + means
        else:
            losses = np.square(self.y - means) / 2
        return float(losses.mean() + (self.l2 / 2 * get_squared_norm() if self.l2 else 0))

    def sample_rows(self, row_count: int) -> "TableProblem":
        """Returns a small table with the same columns and three levels in each category."""
        rng = np.random.default_rng(0)
        levels = {
            name: pd.Categorical(rng.integers(3, size=row_count)) for name in self.category_names
        }
        return replace(self, table=self.table.head(row_count).assign(**levels))


def make_table_problem(
    categories: Sequence[Codes], numeric_count: int, loss: Loss, seed: int = 0
) -> TableProblem:
    """Each level has a normal effect, and each numeric column is correlated with those effects.

    A level whose Poisson counts would all be 0 gets one count of 1, so that its effect is finite.
    So does a combination of levels, which may alone connect two groups of them.
    """
    rng = np.random.default_rng(seed)
    categories = [np.unique(codes, return_inverse=True)[1] for codes in categories]
    effects = np.column_stack([rng.normal(0, 0.3, codes.max() + 1)[codes] for codes in categories])
    numbers = rng.standard_normal((len(effects), numeric_count))
    numbers += effects @ rng.uniform(-1, 1, (len(categories), numeric_count))
    margins = numbers @ rng.normal(0, 0.1, numeric_count) + effects.sum(axis=1)
    if loss == "poisson":
        y = rng.poisson(np.exp(1 + margins)).astype(float)
        combinations = np.ravel_multi_index(categories, [codes.max() + 1 for codes in categories])
        for codes in [*categories, np.unique(combinations, return_inverse=True)[1]]:
            first_rows = np.unique(codes, return_index=True)[1]
            y[first_rows[np.bincount(codes, y) == 0]] = 1
    elif loss == "logistic":
        y = (margins + rng.logistic(size=len(margins)) > 0).astype(float)
    else:
        y = margins + rng.standard_normal(len(margins))
    columns = {f"x{index}": column for index, column in enumerate(numbers.T)}
    columns |= {f"c{index}": pd.Categorical(codes) for index, codes in enumerate(categories)}
    return TableProblem(pd.DataFrame(columns | {"y": y}), loss)


def draw_uniform_codes(row_count: int, level_counts: Sequence[int], seed: int = 0) -> list[Codes]:
    rng = np.random.default_rng(seed)
    return [rng.integers(count, size=row_count) for count in level_counts]


def draw_skewed_codes(row_count: int, level_counts: Sequence[int], seed: int = 0) -> list[Codes]:
    """The frequency of the level of rank k is proportional to 1 / (10 + k)."""
    rng = np.random.default_rng(seed)
    frequencies = (1 / (10 + np.arange(count)) for count in level_counts)
    return [rng.choice(len(f), row_count, p=f / f.sum()) for f in frequencies]


def draw_panel_codes(
    worker_count: int,
    period_count: int,
    firm_count: int,
    *,
    move_probability: float = 0.02,
    distant_fraction: float = 0.01,
    seed: int = 0,
) -> list[Codes]:
    """Returns the worker and the firm of each row, sorted by worker.

    Firms lie on a ring. A move goes to one of the 20 nearest or, for `distant_fraction` of the
    moves, to any firm. The fewer such moves, the smaller the spectral gap of the graph.
    """
    rng = np.random.default_rng(seed)
    shape = (worker_count, period_count)
    is_distant = rng.random(shape) < distant_fraction
    distances = np.where(
        is_distant, rng.integers(firm_count, size=shape), rng.integers(-10, 11, shape)
    )
    moves = np.where(rng.random(shape) < move_probability, distances, 0)
    moves[:, 0] = rng.integers(firm_count, size=worker_count)
    return [np.arange(worker_count).repeat(period_count), moves.cumsum(axis=1).ravel() % firm_count]
