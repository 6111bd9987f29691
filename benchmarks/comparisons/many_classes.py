"""Linear probes: softmax regression on single-precision embeddings with many classes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from comparisons import competitors
from comparisons.problems import Problem
from comparisons.timing import BenchmarkResult, run_benchmark

TARGET_RATIO = 3
CLASSES_PER_GROUP = 5
MAX_COMPETITOR_SECONDS = 60
# The other solvers factor the Hessian of all classes, or take one row at a time.
COMPETITOR_NAMES = ("intelex lbfgs", "scikit-learn lbfgs", "scikit-learn newton-cg")


def make_embedding_problem(
    row_count: int, column_count: int, class_count: int, seed: int = 0
) -> Problem:
    """Unit-length rows with a common offset, a power-law spectrum and groups of similar classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % class_count
    group_means, class_means = rng.standard_normal((2, class_count, column_count))
    X = rng.normal(rng.normal(0, 0.5, column_count), size=(row_count, column_count))
    X += 0.35 * group_means[y // CLASSES_PER_GROUP] + 0.25 * class_means[y]
    rotation = np.linalg.qr(rng.standard_normal((column_count, column_count))).Q
    X = X @ (rotation / np.sqrt(1 + np.arange(column_count))[:, None])
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return Problem(X.astype(np.float32), y, is_logistic=True)


def benchmark_linear_probe(row_count: int, column_count: int, class_count: int) -> BenchmarkResult:
    problem = make_embedding_problem(row_count, column_count, class_count)
    competitors.preload_competitors(problem)
    installed = competitors.find_competitors(problem)
    return run_benchmark(
        f"Softmax, embeddings, {class_count:,} classes",
        TARGET_RATIO,
        problem,
        competitors.prepare_gradfit,
        {name: installed[name] for name in COMPETITOR_NAMES if name in installed},
        max_seconds=MAX_COMPETITOR_SECONDS,
    )


def run_sweep(filters: list[str]) -> list[BenchmarkResult]:
    """Runs the class counts whose names contain every string in `filters`, on an untuned seed."""
    max_general_class_count = 10  # Up to this, every solver is tried.
    results = []
    for class_count in (2, 3, 10, 30, 150, 400, 1000):
        workload = f"Embeddings, {class_count:,} classes"
        if not all(text in workload for text in filters):
            continue
        print(workload, flush=True)
        problem = make_embedding_problem(12_000, 96, class_count, seed=1)
        competitors.preload_competitors(problem)
        peers = {
            name: implementation
            for name, implementation in competitors.find_competitors(problem).items()
            if class_count <= max_general_class_count or name in COMPETITOR_NAMES
        }
        results.append(
            run_benchmark(workload, 1, problem, competitors.prepare_gradfit, peers, max_ratio=10)
        )
    return results


BENCHMARKS: dict[str, Callable[[], BenchmarkResult]] = {
    "probe-100": partial(benchmark_linear_probe, 30_000, 384, 100),
    "probe-1000": partial(benchmark_linear_probe, 10_000, 384, 1000),
}
