"""Run the tests that ship inside the installed scikit-learn against gradfit's estimators.

    build/venv/bin/python scripts/sklearn_suite.py [pytest options]

Only tests that fit one of gradfit's estimators are counted. Failures are classified by the
deliberate differences that docs/migration.md explains. The exit code is 1 if any is unexplained.
"""

import collections
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import sklearn.linear_model

import gradfit
from gradfit._estimators import paths
from gradfit._estimators.base import LinearModel
from gradfit._estimators.cross_validation import CrossValidatedModel

MODULES = [
    "tests.test_base",
    "tests.test_ridge",
    "tests.test_coordinate_descent",
    "tests.test_sparse_coordinate_descent",
    "tests.test_logistic",
    "tests.test_sgd",
    "tests.test_huber",
    "tests.test_perceptron",
    "tests.test_common",
    "_glm.tests.test_glm",
]
SHARED_NAMES = [name for name in gradfit.__all__ if hasattr(sklearn.linear_model, name)]

# Maps each difference to a regex that its failures match in "test name :: message".
DIFFERENCES = {
    "no callbacks": r"^test_logistic_regression_\w*callback",
    "no array API dispatch": r"^test_ridge_array_api_support_tag|^test_tags.*\.array_api_support",
    "no passive-aggressive steps": r"^test_passive_aggressive_.*'pa1' and 'pa2' are not supported",
    "no multi-task penalty": r"the multi-task penalty is not supported",
    "the intercept is never penalised": r"'intercept_scaling' parameter",
    "max_iter is at least 1": r"^test_zero_max_iter",
    "coefficients are float64": r"^test_((sgd_)?dtype_match|enet_float_precision)",
    "one solver, without the other solvers' restrictions and randomness": (
        r"'gradfit' ==|^test_(n_iter ::|large_sparse_matrix|ridge_fit_intercept_sparse_|liblinear_"
        r"(dual_random_state|with_large_values)|lbfgs_solver_error|newton_cholesky_fallback"
        r"|tags.*\.multi_class|glm_l1_ratio_solver_raises|check_solver_option|liblinear_multiclass_raises"
        r"|enet_nonfinite_params|lasso_(dual_gap|alpha_warning)|(sparse_)?enet_coordinate_descent"
        r"|warm_start_convergence_with|raises_value_error_if_positive_and_sparse"
        r"|ridge_positive_error_test|linalg_warning_with_newton|1d_multioutput_\w+_and_multitask)"
    ),
    "the identity link needs a power of 0": r"the identity link can leave",
    "groups is a parameter of fit, and the scorer always gets the weights": (
        r"^test_(cv_estimators_reject_params|lr_cv_scores_differ_when)"
    ),
    "each fold trains on two classes": r"rows of fold \d+ have only one class",
    "a fold of one row does not make R² NaN": r"^test_ridgecv_sample_weight",
    "an unknown keyword of fit is a TypeError": r"^test_\w*passing_params_without.*TypeError",
    "X is never changed": r"^test_(inplace_data_preprocessing|enet_copy_X_False)",
    "precompute and check_input have no effect": (
        r"^test_(.*_gram|check_input_false|lassoCV_does_not_set_precompute)"
    ),
    "divergence raises": r"DivergenceError",
    "SGD selects its learning rate by default": (
        r"^test_(balanced_weight|sgd_proba\[Sparse|sgd_random_state|underflow_or_overflow)"
    ),
    "the intercept takes full steps on sparse rows": (
        r"^test_(average_|late_onset_averaging_reached|sgd_averaged_|sgd_multiclass_average).*Sparse"
    ),
    "early stopping has its own split, and monitors the loss": (
        r"^test_(validation_|n_iter_no_change|not_enough_sample|multi_thread_multi_class_and_early)"
    ),
    "wording and deprecation warnings": (
        r"Regex pattern did not match|DID NOT WARN.*FutureWarning"
        r"|^test_\w+_alphas_validation.*TypeError"
        r"|^test_(lr_penalty_l1ratio_incompatible|l1_ratio_non_elasticnet|penalty_none).*WARN"
    ),
    "private and undocumented attributes": (
        r"loss_functions|_average_coef|_predict_proba_lr|_get_scorer|_base_loss"
        r"|_log_reg_scoring_path"
    ),
}


class OutcomeCounter:
    """A pytest plugin that counts passes and classifies failures by `DIFFERENCES`."""

    def __init__(self) -> None:
        self.has_used_gradfit = False
        self.passed_count = 0
        self.explained_counts: collections.Counter[str] = collections.Counter()
        self.unexplained_failures: list[str] = []

    def track_calls(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `method` so that a call marks the current test as using gradfit."""

        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            self.has_used_gradfit = True
            return method(*arguments, **keywords)

        return wrapper

    def pytest_runtest_setup(self) -> None:
        self.has_used_gradfit = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Iterator[Any]:
        report = yield
        if call.when == "call" and report.passed and self.has_used_gradfit:
            self.passed_count += 1
        elif report.failed:
            self.classify_failure(f"{item.name} :: {' '.join(call.excinfo.exconly().split())}")
        return report

    def classify_failure(self, failure: str) -> None:
        for difference, pattern in DIFFERENCES.items():
            if re.search(pattern, failure):
                self.explained_counts[difference] += 1
                return
        self.unexplained_failures.append(failure)


def main() -> int:
    counter = OutcomeCounter()
    LinearModel._prepare_features = counter.track_calls(LinearModel._prepare_features)
    CrossValidatedModel._prepare_cv_features = counter.track_calls(
        CrossValidatedModel._prepare_cv_features
    )
    paths._convert_path_inputs = counter.track_calls(paths._convert_path_inputs)
    for name in SHARED_NAMES:
        replacement, original = getattr(gradfit, name), getattr(sklearn.linear_model, name)
        if hasattr(original, "_get_loss"):
            # The tests compute the expected optimum with this method.
            replacement._get_loss = original._get_loss
        setattr(sklearn.linear_model, name, replacement)

    modules = [f"sklearn.linear_model.{name}" for name in MODULES]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)  # So that this project's pytest settings do not apply.
        quiet_options = ["-p", "no:terminal", "-p", "no:cacheprovider"]
        exit_code = pytest.main(
            [*quiet_options, "--pyargs", *modules, *sys.argv[1:]], plugins=[counter]
        )
    if exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest could not run the tests: {exit_code!r}")

    print(
        f"scikit-learn {sklearn.__version__}: {counter.passed_count} tests pass"
        " on gradfit's estimators"
    )
    for difference, count in counter.explained_counts.most_common():
        print(f"{count:5} differ: {difference}")
    for failure in counter.unexplained_failures:
        print(f"unexplained: {failure[:300]}")
    return 1 if counter.unexplained_failures else 0


if __name__ == "__main__":
    sys.exit(main())
