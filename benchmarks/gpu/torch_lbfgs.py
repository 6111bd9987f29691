"""The peer: PyTorch's L-BFGS on the objective of `LogisticRegression`, with C = 1."""

import bisect
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from comparisons.timing import MAX_COMPETITOR_GAP
from torch import Tensor
from torch.nn import functional

ROWS_PER_CHUNK = 500_000  # Bounds the double-precision copy of X.


@dataclass
class DeviceProblem:
    """Parameters have one column per output, and the intercepts in their last row."""

    X: Tensor
    y: Tensor
    output_count: int

    def compute_objective(self, parameters: Tensor) -> float:
        """Returns the objective in double precision."""
        parameters = parameters.double()
        total = parameters[:-1].square().sum() / 2
        for X, y in zip(self.X.split(ROWS_PER_CHUNK), self.y.split(ROWS_PER_CHUNK), strict=True):
            margins = torch.addmm(parameters[-1], X.double(), parameters[:-1])
            total += (
                functional.cross_entropy(margins, y, reduction="sum")
                if self.output_count > 1
                else (functional.softplus(margins[:, 0], threshold=40) - y * margins[:, 0]).sum()
            )
        return float(total) / len(self.X)

    def evaluate(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the objective and its gradient, with fewer kernels than autograd would run."""
        X, y, coefficients = self.X, self.y, parameters[:-1]
        if self.output_count == 1:
            margins = torch.addmv(parameters[-1], X, coefficients[:, 0])
            losses = functional.binary_cross_entropy_with_logits(margins, y, reduction="none")
            derivatives = margins.sigmoid_().sub_(y)
            products = torch.mv(X.T, derivatives)[:, None]
        else:
            derivatives = torch.addmm(parameters[-1], X, coefficients).log_softmax(1)
            losses = functional.nll_loss(derivatives, y, reduction="none")
            derivatives.exp_()[torch.arange(len(y), device=y.device), y] -= 1
            products = X.T @ derivatives
        total = losses.sum(dtype=torch.float64) + coefficients.double().square().sum() / 2
        gradient = torch.vstack([products + coefficients, derivatives.sum(0)])
        return total / len(X), gradient / len(X)


@dataclass
class PeerRun:
    settings: str
    seconds: float  # Infinite if it did not reach the optimum.
    elapsed_seconds: float
    evaluation_count: int
    gap: float


class _TimeoutError(Exception):
    pass


def _record_iterates(
    problem: DeviceProblem, history_size: int, should_stop: Callable[[float, float], bool]
) -> list[tuple[float, int, Tensor]]:
    """Returns the time, evaluation count and parameters of each new lowest objective."""
    parameters = problem.X.new_zeros(problem.X.shape[1] + 1, problem.output_count)
    optimizer = torch.optim.LBFGS(
        [parameters],
        max_iter=10**6,
        tolerance_grad=0,
        tolerance_change=0,
        history_size=history_size,
        line_search_fn="strong_wolfe",
    )
    iterates = []
    values = [math.inf]

    def evaluate() -> Tensor:
        with torch.no_grad():
            value, parameters.grad = problem.evaluate(parameters)
        values.append(min(values[-1], float(value)))
        seconds = time.perf_counter() - start
        if values[-1] < values[-2]:
            iterates.append((seconds, len(values) - 1, parameters.clone()))
        if should_stop(seconds, values[-1]):
            raise _TimeoutError
        return value

    torch.cuda.synchronize()
    start = time.perf_counter()
    with contextlib.suppress(_TimeoutError):
        optimizer.step(evaluate)
    return iterates


def _run_settings(
    problem: DeviceProblem, optimum: float, history_size: int, uses_tf32: bool, timeout: float
) -> PeerRun:
    torch.backends.cuda.matmul.allow_tf32 = uses_tf32
    _record_iterates(problem, history_size, lambda seconds, _: seconds > 0.2)  # A warm-up.
    # Its own objective has rounding error, so it runs until that is well within the gap. Under TF32
    # that error can exceed the gap.
    close_value = -math.inf if uses_tf32 else optimum * (1 + MAX_COMPETITOR_GAP / 100)
    iterates = _record_iterates(
        problem, history_size, lambda seconds, value: seconds > timeout or value < close_value
    )
    torch.backends.cuda.matmul.allow_tf32 = False

    def compute_gap(iterate: tuple[float, int, Tensor]) -> float:
        return problem.compute_objective(iterate[2]) / optimum - 1

    index = bisect.bisect(iterates, False, key=lambda it: compute_gap(it) <= MAX_COMPETITOR_GAP)
    seconds, evaluation_count, _ = iterate = iterates[min(index, len(iterates) - 1)]
    return PeerRun(
        f"{history_size} pairs{', TF32' * uses_tf32}",
        seconds if index < len(iterates) else math.inf,
        seconds,
        evaluation_count,
        compute_gap(iterate),
    )


def measure_runs(problem: DeviceProblem, optimum: float, timeout: float) -> list[PeerRun]:
    """Times each setting as if it stopped at its first iterate within 1e-6 of `optimum`."""
    runs: list[PeerRun] = []
    may_use_tf32 = problem.output_count > 1 and problem.X.dtype == torch.float32
    for uses_tf32 in (True, False) if may_use_tf32 else (False,):
        for history_size in (10, 100):
            timeout = min([timeout, *(run.seconds for run in runs)])
            runs.append(_run_settings(problem, optimum, history_size, uses_tf32, timeout))
    return runs
