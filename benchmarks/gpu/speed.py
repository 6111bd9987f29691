"""Times one pass against the card's read bandwidth, and whole fits against PyTorch."""

import math
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from comparisons.report import format_duration
from comparisons.timing import MAX_GRADFIT_GAP, measure_seconds

import gradfit
from gpu.checks import Row
from gpu.torch_lbfgs import DeviceProblem, measure_runs

TALL_SHAPE = (20_000_000, 100)
MIN_BANDWIDTH_FRACTION = 0.8
MIN_RATIO = 3
DTYPES = {"float32": torch.float32, "float64": torch.float64}


def measure_device_seconds(workload: Callable[[], Any], run_count: int = 3) -> float:
    """Returns the median of `run_count` runs after a warm-up, including their queued work."""

    def run() -> None:
        workload()
        torch.cuda.synchronize()

    return statistics.median([measure_seconds(run) for _ in range(run_count + 1)][1:])


def make_logistic_problem(dtype: torch.dtype) -> DeviceProblem:
    """The distribution of `comparisons.problems.make_correlated_problem`."""
    torch.manual_seed(0)
    draw = partial(torch.randn, dtype=dtype, device="cuda")
    row_count, column_count = TALL_SHAPE
    X = draw(TALL_SHAPE).addmm_(draw(row_count, 5), draw(5, column_count))
    scores = X @ draw(column_count)
    return DeviceProblem(X, torch.bernoulli(torch.sigmoid(2 * scores / scores.std())), 1)


def make_embedding_problem(row_count: int, column_count: int, class_count: int) -> DeviceProblem:
    """The distribution of `comparisons.many_classes.make_embedding_problem`."""
    torch.manual_seed(0)
    draw = partial(torch.randn, device="cuda")
    y = torch.randperm(row_count, device="cuda") % class_count
    group_means, class_means = draw(2, class_count, column_count)
    X = draw(row_count, column_count) + 0.5 * draw(column_count)
    X += 0.35 * group_means[y // 5] + 0.25 * class_means[y]
    rotation = torch.linalg.qr(draw(column_count, column_count)).Q
    X = X @ (rotation / torch.arange(1, column_count + 1, device="cuda").sqrt()[:, None])
    return DeviceProblem(X / X.norm(dim=1, keepdim=True), y, class_count)


def measure_passes() -> Iterator[Row]:
    """An epoch of gradient descent is one pass, with all the work of the host."""
    extra_epoch_count = 200
    warnings.simplefilter("ignore")
    for name, dtype in DTYPES.items():
        problem = make_logistic_problem(dtype)
        X = problem.X
        # The fastest of PyTorch's reads stands for the card's bandwidth.
        read_seconds = min(
            measure_device_seconds(read, 9)
            for read in (X.sum, X.amax, X.view(-1).view(torch.float32).sum)
        )
        seconds = []
        for epoch_count in (1, 1 + extra_epoch_count):
            estimator = gradfit.GDClassifier(
                learning_rate=0.01, max_iter=epoch_count, tol=0, device="cuda"
            )
            seconds.append(measure_device_seconds(partial(estimator.fit, X, problem.y)))
            assert estimator.n_iter_ == epoch_count
        pass_seconds = (seconds[1] - seconds[0]) / extra_epoch_count
        fraction = read_seconds / pass_seconds
        yield Row(
            f"One logistic pass, 20M × 100 {name}",
            f"{format_duration(pass_seconds)}: {fraction:.0%} of "
            f"{X.nbytes / read_seconds / 1e12:.2f} TB/s",
            f"{MIN_BANDWIDTH_FRACTION:.0%}",
            fraction >= MIN_BANDWIDTH_FRACTION,
        )


def _compute_objective(problem: DeviceProblem, estimator: gradfit.LogisticRegression) -> float:
    parameters = np.vstack([estimator.coef_.T, estimator.intercept_])
    return problem.compute_objective(torch.from_numpy(parameters).cuda())


def _measure_fit(name: str, problem: DeviceProblem, run_count: int) -> Iterator[Row]:
    estimator = gradfit.LogisticRegression(device="cuda")
    seconds = measure_device_seconds(partial(estimator.fit, problem.X, problem.y), run_count)
    optimum = _compute_objective(problem, estimator)
    runs = measure_runs(problem, optimum, timeout=max(2, 5 * seconds))
    print(*runs, sep="\n", file=sys.stderr)
    best = min(runs, key=lambda run: (run.seconds, run.gap))
    peer = f"PyTorch with {best.settings}, {format_duration(best.elapsed_seconds)}"
    is_reached = math.isfinite(best.seconds)
    ratio = best.elapsed_seconds / seconds
    is_optimal = estimator.status_ == "converged" and best.gap >= -MAX_GRADFIT_GAP
    yield Row(
        name,
        f"{format_duration(seconds)}; {peer}"
        + (f": {ratio:.1f}×" if is_reached else f" to a gap of {best.gap:.0e}: over {ratio:.1f}×"),
        f"{MIN_RATIO}×",
        is_optimal and ratio >= MIN_RATIO,
    )

    X, y = problem.X.cpu().numpy(), problem.y.cpu().numpy()
    transfer_seconds = measure_device_seconds(torch.from_numpy(X).cuda, 1)
    host_seconds = measure_seconds(partial(estimator.fit, X, y))
    cpu_seconds = measure_seconds(partial(estimator.set_params(device="cpu").fit, X, y))
    difference = abs(_compute_objective(problem, estimator) / optimum - 1)
    yield Row(
        "The same from host memory",
        f"{format_duration(host_seconds)}, transfer alone {format_duration(transfer_seconds)}; "
        f"CPU {format_duration(cpu_seconds)}, objectives differ by {difference:.0e}",
        f"{MAX_GRADFIT_GAP:.0e}",
        difference <= MAX_GRADFIT_GAP,
    )


def measure_logistic_fits() -> Iterator[Row]:
    for name, dtype in DTYPES.items():
        yield from _measure_fit(f"Logistic, 20M × 100 {name}", make_logistic_problem(dtype), 5)


def measure_softmax_fit() -> Iterator[Row]:
    problem = make_embedding_problem(500_000, 768, 1000)
    yield from _measure_fit("Softmax, 500,000 × 768 float32, 1,000 classes", problem, 1)
