"""Shapes, storage formats and penalties that the main benchmarks do not cover."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from comparisons import competitors, optimality, problems
from comparisons.problems import Problem, add_l1_penalty
from comparisons.timing import (
    MAX_GRADFIT_GAP,
    BenchmarkResult,
    measure_median_seconds,
    run_benchmark,
)

# Timeouts for competitors that are slower than gradfit, which keep the sweep under an hour.
MAX_RATIO = 5
MAX_SECONDS = 1
LIBSVM_DIRECTORY = (
    Path(os.environ.get("GRADFIT_DATA", Path(__file__).parents[3] / "shared/data")) / "libsvm"
)
SEED = int(os.environ.get("GRADFIT_SWEEP_SEED", "1"))

ProblemFactory = Callable[[], Problem]
make_logistic = partial(problems.make_correlated_problem, is_logistic=True, seed=SEED)
make_ridge = partial(problems.make_correlated_problem, is_logistic=False, seed=SEED)
make_text = partial(problems.make_text_like_problem, seed=SEED)


@dataclass
class SweepResult:
    benchmark: BenchmarkResult
    gap: float


def _make_lasso(row_count: int, column_count: int, fraction: float, l1_ratio: float = 1) -> Problem:
    return add_l1_penalty(
        make_ridge(row_count, column_count, active_fraction=0.2), fraction, l1_ratio
    )


def _sort_rows(problem: Problem) -> Problem:
    order = np.argsort(problem.y, kind="stable")
    return replace(problem, X=problem.X[order], y=problem.y[order])


def _add_weights(problem: Problem) -> Problem:
    return replace(problem, weights=np.random.default_rng(SEED).lognormal(size=len(problem.y)))


def _add_one_hot_columns(problem: Problem, *, is_dense: bool) -> Problem:
    """Adds three categories of 60 levels each, of which the rarest have a few rows."""
    rng = np.random.default_rng(SEED)
    row_count, frequencies = len(problem.y), 0.84 ** np.arange(60)
    parts = [sparse.csr_matrix(problem.X)]
    for _ in range(3):
        levels = rng.choice(60, row_count, p=frequencies / frequencies.sum())
        parts.append(
            sparse.csr_matrix(
                (np.ones(row_count), levels, np.arange(row_count + 1)), (row_count, 60)
            )
        )
    X = sparse.hstack(parts, format="csr")
    return replace(problem, X=X.toarray() if is_dense else X)


VARIATIONS: dict[str, Callable[[Problem], Problem]] = {
    "float32": lambda problem: replace(problem, X=problem.X.astype(np.float32)),
    "column-major": lambda problem: replace(problem, X=np.asfortranarray(problem.X)),
    "weights": _add_weights,
    "sorted rows": _sort_rows,
    "weak penalty": lambda problem: replace(problem, strength=problem.strength * 1e-4),
    "strong penalty": lambda problem: replace(problem, strength=problem.strength * 1e5),
    "rare one-hot columns": partial(_add_one_hot_columns, is_dense=True),
    "rare one-hot columns, sparse": partial(_add_one_hot_columns, is_dense=False),
}


def _load_libsvm(name: str, *, is_binary: bool = False, **changes: float) -> Problem:
    X, labels = load_svmlight_file(str(LIBSVM_DIRECTORY / name))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    y = np.unique(labels, return_inverse=True)[1]
    y = y > y.max() / 2 if is_binary else y
    return replace(Problem(X, y.astype(np.float64), True), **changes)


def _apply_variation(
    variation: Callable[[Problem], Problem], make_problem: ProblemFactory
) -> Problem:
    return variation(make_problem())


def _generate_cases() -> Iterator[tuple[str, ProblemFactory]]:
    shapes = [(100, 2), (100, 40), (3000, 12), (40_000, 25), (5_000_000, 2), (5_000_000, 12),
              (200_000, 250), (8000, 600), (10_000, 5000), (2500, 2500), (1200, 5000),
              (100, 5000)]  # fmt: skip
    for name, make_problem in (("Logistic", make_logistic), ("Ridge", make_ridge)):
        for shape in shapes:
            yield name, partial(make_problem, *shape)
        for shape in ((8000, 600), (1200, 5000)):
            yield f"{name}, raw columns", partial(make_problem, *shape, is_unscaled=True)
        for variation_name, variation in VARIATIONS.items():
            yield (
                f"{name}, {variation_name}",
                partial(_apply_variation, variation, partial(make_problem, 300_000, 40)),
            )
        make_column_major = partial(
            _apply_variation, VARIATIONS["column-major"], partial(make_problem, 40_000, 700)
        )
        yield f"{name}, column-major", make_column_major
    yield "Logistic, 1% positives", partial(make_logistic, 300_000, 40, bias=-6.3)
    yield "Logistic, sparse", partial(make_text, 100_000, 1_000_000, 1)
    yield "Ridge, sparse", lambda: replace(make_text(100_000, 1_000_000, 1), is_logistic=False)

    for *shape, class_count in ((150, 4, 3), (200_000, 25, 5), (20_000, 300, 20), (500, 3000, 4)):
        yield (
            f"Softmax, {class_count} classes",
            partial(make_logistic, *shape, class_count=class_count),
        )
    yield (
        "Softmax, 6 classes, raw columns",
        partial(make_logistic, 30_000, 80, class_count=6, is_unscaled=True),
    )

    for shape in ((200, 10), (2_000_000, 20), (5000, 2000), (300, 5000)):
        yield "Lasso", partial(_make_lasso, *shape, 0.01)
    yield "Lasso, weak penalty", partial(_make_lasso, 20_000, 400, 1e-5)
    yield "Lasso, strong penalty", partial(_make_lasso, 20_000, 400, 0.3)
    for variation_name in ("float32", "column-major", "weights"):
        make_problem = partial(_make_lasso, 50_000, 300, 0.003)
        yield (
            f"Lasso, {variation_name}",
            partial(_apply_variation, VARIATIONS[variation_name], make_problem),
        )
    yield (
        "Lasso, sparse",
        lambda: add_l1_penalty(replace(make_text(50_000, 1_000_000, 1), is_logistic=False), 0.03),
    )
    yield "Elastic net", partial(_make_lasso, 2000, 3000, 0.01, 0.5)
    for shape in ((1000, 20), (300_000, 60), (2000, 3000)):
        make_problem = partial(make_logistic, *shape, active_fraction=0.2)
        yield (
            "Logistic, L1",
            partial(_apply_variation, partial(add_l1_penalty, fraction=0.01), make_problem),
        )
    yield "Logistic, sparse, L1", partial(make_text, 100_000, 1_000_000, 0.3, l1_ratio=1)
    yield (
        "Softmax, L1",
        lambda: add_l1_penalty(make_logistic(5000, 100, class_count=4, active_fraction=0.2), 0.01),
    )

    if not LIBSVM_DIRECTORY.is_dir():
        return
    news = "news20_counts.train.gz"
    for name, file in (("a9a", "a9a"), ("dna.scale", "dna.scale"), ("news20", news)):
        yield name, partial(_load_libsvm, file)
        yield f"{name}, L1", partial(_load_libsvm, file, l1_ratio=1)
    yield "news20, two classes", partial(_load_libsvm, news, is_binary=True)
    yield "news20, two classes, L1", partial(_load_libsvm, news, is_binary=True, l1_ratio=1)
    yield "news20, ridge", partial(_load_libsvm, news, is_binary=True, is_logistic=False)


def run_suite(filters: list[str]) -> list[SweepResult]:
    """Runs the cases whose names contain every string in `filters`."""
    results = []
    for name, make_problem in _generate_cases():
        if not all(text in name for text in filters):
            continue
        problem = make_problem()
        print(name, problem.size, flush=True)
        competitors.preload_competitors(problem)
        implementations = competitors.find_competitors(problem)
        benchmark = run_benchmark(
            name, 1, problem, competitors.prepare_gradfit, implementations, MAX_RATIO, MAX_SECONDS
        )
        gap = optimality.compute_relative_gap(
            problem, *competitors.prepare_gradfit(problem)(0), MAX_GRADFIT_GAP
        )
        print(
            f"  gradfit: {benchmark.gradfit_timing.seconds:.3g} s, gap {gap:.0e},"
            f" ratio {benchmark.ratio:.1f}"
        )
        results.append(SweepResult(benchmark, gap))
    return results


GROWTH_PROBLEMS: dict[str, Callable[[int], Problem]] = {
    "Logistic": lambda multiplier: make_logistic(400_000 * multiplier, 40),
    "Ridge": lambda multiplier: make_ridge(400_000 * multiplier, 40),
    "Softmax": lambda multiplier: make_logistic(100_000 * multiplier, 40, class_count=5),
    "Lasso": lambda multiplier: _make_lasso(50_000 * multiplier, 300, 0.003),
    "Logistic, sparse": lambda multiplier: make_text(60_000 * multiplier, 100_000, 1),
    "Logistic, sparse, L1": lambda multiplier: add_l1_penalty(
        make_text(60_000 * multiplier, 100_000, 1), 0.01
    ),
}


def measure_growth() -> Iterator[tuple[str, str, float, float]]:
    """Yields each problem's name, size, seconds, and seconds with ten times the rows."""
    for name, make_problem in GROWTH_PROBLEMS.items():
        small, large = make_problem(1), make_problem(10)
        fits = [partial(competitors.prepare_gradfit(problem), 0) for problem in (small, large)]
        # Alternate the runs, so that drift in the machine's speed affects both equally.
        times = np.median([[measure_median_seconds(fit) for fit in fits] for _ in range(3)], axis=0)
        yield name, small.size, *times
