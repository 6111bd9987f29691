"""The status of fits on seeded random problems, checked against a reference solver.

GRADFIT_PROBLEMS=2000 runs that many problems instead of the default; add -s to see the counts.
"""

import os
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest

from gradfit import _core
from gradfit._matrices import make_matrix_view

from .oracle import LongDouble, Oracle
from .random_problems import LOSSES, make_random_problem

pytestmark = pytest.mark.skipif(np.finfo(LongDouble).eps > 2e-19, reason="needs extended precision")

# The fit's tolerance is 1e-10, estimated with a Hessian that may be wrong by a factor of e².
MAX_RELATIVE_GAP = 1e-9
DEFAULT_PROBLEM_COUNT = 200


def fit_problem(problem):
    options = {
        "loss": "logistic" if problem.class_count else problem.loss,
        "l1": problem.l1 or None,
        "l2": problem.l2,
        "intercept": problem.has_intercept,
        "standardize": problem.standardize,
        "tweedie_power" if problem.loss == "tweedie" else "epsilon": problem.loss_parameter,
        "threads": 1,
    }
    if problem.lower_bounds is not None:
        for name, bounds in (("lower", problem.lower_bounds), ("upper", problem.upper_bounds)):
            options[name] = [f"{j + 1}={bound!r}" for j, bound in enumerate(bounds.tolist())]
    labels = [str(label) for label in range(problem.class_count)]
    arrays = (
        make_matrix_view(problem.to_storage_format()),
        problem.y,
        problem.weights,
        problem.offsets,
    )
    return _core.fit(*arrays, options, labels, None, None, None, False, False, False)


@dataclass
class CheckResult:
    """The status that gradfit reported, the oracle's conclusion, and the relative gap."""

    status: str
    reference_status: str  # "optimum", "off the optimum", "separable" or "uncertified"
    gap: float = 0.0

    def is_correct(self):
        return (self.status, self.reference_status) in [
            ("converged", "optimum"),
            ("separable", "separable"),
        ]


def get_scaled_parameters(oracle, model):
    remainders = [remainder or 0 for remainder in model.intercept_remainders]
    coefficients = model.coefficients.reshape(len(remainders), -1)
    return oracle.to_scaled_units(coefficients, model.intercepts, remainders)


def estimate_rounding_error(oracle, theta, model):
    """Returns how much rounding the coefficients and intercepts can add to the objective."""
    uncompensated_intercepts = np.abs(model.intercepts) * [
        remainder is None for remainder in model.intercept_remainders
    ]
    margin_errors = np.finfo(float).eps * (
        abs(oracle.Z) @ abs(theta.reshape(-1, oracle.output_count)) + uncompensated_intercepts
    )
    _, derivatives, curvatures = oracle.compute_loss_derivatives(theta)
    return oracle.weights @ (
        (abs(derivatives) if oracle.output_count > 1 else curvatures) * margin_errors**2
    ).sum(axis=1)


def check_optimality(problem, model, perturbation=1.0):
    """Compares `model`, with its parameters multiplied by `perturbation`, with the oracle."""
    status = model.report.status
    if problem.loss == "huber":
        problem = replace(problem, loss_parameter=model.get_option("epsilon"))
    oracle = Oracle(problem)
    if status != "converged":
        status_by_separability = {True: "separable", False: "optimum", None: "uncertified"}
        return CheckResult(status, status_by_separability[oracle.is_separable()])

    theta = perturbation * get_scaled_parameters(oracle, model)
    if np.any(theta < oracle.lower_bounds) or np.any(theta > oracle.upper_bounds):
        return CheckResult(status, "off the optimum", np.inf)
    # The certificate does not depend on the start, and from zero a large problem takes minutes.
    best, is_certified = oracle.minimize() if problem.X.size < 10000 else (theta, False)
    if not is_certified:
        best, is_certified = oracle.minimize(theta)
    # Separated rows have negligible curvature at the oracle's solution.
    if (
        oracle.compute_loss_derivatives(best)[2].min() < 1e-8 * oracle.compute_objective(best)
        or not is_certified
    ):
        is_separable = oracle.is_separable() and oracle.is_separable(max_margin=100)
        if is_separable is not False:
            return CheckResult(status, "separable" if is_separable else "uncertified")
    min_objective = oracle.compute_objective(best)
    excess = (
        oracle.compute_objective(theta)
        - min_objective
        - estimate_rounding_error(oracle, theta, model)
    )
    gap = float(excess / oracle.compute_gap_scale(min_objective))
    if not gap <= MAX_RELATIVE_GAP:
        return CheckResult(status, "off the optimum", gap)
    return CheckResult(status, "optimum" if is_certified else "uncertified", gap)


def fit_and_check(seed):
    problem = make_random_problem(seed)
    return check_optimality(problem, fit_problem(problem))


def test_reported_status_matches_oracle():
    problem_count = int(os.environ.get("GRADFIT_PROBLEMS", DEFAULT_PROBLEM_COUNT))
    results = {seed: fit_and_check(seed) for seed in range(problem_count)}
    counts = Counter((result.status, result.reference_status) for result in results.values())
    print(*counts.most_common(), sep="\n")
    print("worst gap", max(result.gap for result in results.values()))
    mismatches = {seed: result for seed, result in results.items() if not result.is_correct()}
    for seed, result in mismatches.items():
        print(seed, make_random_problem(seed), result)
    # "stalled" is not a false claim, and an uncertified result may be right. Both must be rare.
    assert all(
        result.status == "stalled" or result.reference_status == "uncertified"
        for result in mismatches.values()
    )
    assert len(mismatches) <= 1 + problem_count // 400


def test_multi_target_fit_reaches_optimum_of_each_target():
    problem_count = int(os.environ.get("GRADFIT_PROBLEMS", DEFAULT_PROBLEM_COUNT))
    for seed in range(LOSSES.index("squared"), problem_count, len(LOSSES)):
        problem = replace(
            make_random_problem(seed), l1=0, lower_bounds=None, upper_bounds=None, offsets=None
        )
        targets = np.column_stack([problem.y, 1e6 * problem.y[::-1] + 1e7 * problem.y.std()])
        options = {
            "l2": problem.l2,
            "intercept": problem.has_intercept,
            "standardize": problem.standardize,
        }
        x = make_matrix_view(problem.to_storage_format())
        models = _core.fit_targets(x, make_matrix_view(targets), problem.weights, options, False)
        for y, model in zip(targets.T, models, strict=True):
            assert check_optimality(replace(problem, y=y.copy()), model).is_correct(), seed


@pytest.mark.parametrize("seed", range(len(LOSSES)))
def test_optimality_check_rejects_perturbed_solution(seed):
    problem = replace(make_random_problem(seed), l1=0, l2=1e-6, standardize=True, lower_bounds=None)
    model = fit_problem(problem)
    assert check_optimality(problem, model).is_correct()
    assert check_optimality(problem, model, perturbation=1.01).reference_status == "off the optimum"


def test_optimality_check_detects_unreported_separation():
    problem = make_random_problem(150)
    barely_penalized_model = fit_problem(replace(problem, l2=1e-15))
    assert check_optimality(problem, barely_penalized_model) == CheckResult(
        "converged", "separable"
    )


DIFFICULT_SEEDS = {
    "separated zero targets, other rows fitted exactly": [150, 549, 990, 1055],
    "separated zero targets, other rows fitted exactly, with bounds": [2574, 3573],
    "separated zero targets among noisy rows": [4702, 5185, 5500, 5920],
    "rows separated only by a coefficient at its bound": [3410, 7638],
    "collinear columns where the penalty dominates the loss": [5496],
    "separated rows whose loss the Newton step increases": [3473, 4733],
    "a Tweedie mean near underflow": [5031, 6396],
    "bounds that alternate between active and inactive": [1658],
    "bounds under which every row has zero curvature": [3133],
    "an exact fit within bounds": [9295, 11260],
    "bounds that force the penalty far above the loss": [17970],
    "an L1 penalty so small that the loss vanishes": [319, 1675, 2872],
    "an L2 penalty too small to stabilize the steps": [765, 13288, 14800],
}


@pytest.mark.parametrize("kind", DIFFICULT_SEEDS)
def test_difficult_problems_get_correct_status(kind):
    assert [seed for seed in DIFFICULT_SEEDS[kind] if not fit_and_check(seed).is_correct()] == []


def test_separation_with_nearly_collinear_columns_is_not_reported_as_converged():
    result = fit_and_check(1367)
    assert result.reference_status == "separable"
    assert result.status in ("separable", "stalled")


@pytest.mark.parametrize("seed", [4474, 7638, 14663])
def test_separation_by_column_at_bound_is_detected_with_saturated_rows(seed):
    problem = replace(make_random_problem(seed), l1=0, l2=0)
    if problem.lower_bounds is None:
        column_count = problem.X.shape[1]
        problem = replace(
            problem, lower_bounds=np.zeros(column_count), upper_bounds=np.full(column_count, np.inf)
        )
    assert check_optimality(problem, fit_problem(problem)) == CheckResult("separable", "separable")
