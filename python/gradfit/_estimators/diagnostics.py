"""Reports the library's statuses and errors in terms of an estimator's parameters."""

import warnings
from typing import Any, NoReturn

from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from gradfit import _core
from gradfit._errors import Diagnostic, DivergenceError, format_diagnostic

_COMMON_DISPLAY_NAMES = {"folds": "cv", "validation_size": "validation_fraction"}
_STATUSES_WORST_FIRST = ("diverged", "separable", "stalled", "completed", "converged")


def get_worst_report(models: list[_core.Model]) -> _core.Report:
    reports = (model.report for model in models)
    return min(reports, key=lambda report: _STATUSES_WORST_FIRST.index(report.status))


def format_message(diagnostic: Diagnostic, display_names: dict[str, str]) -> str:
    """Returns the message with an estimator's parameter names in place of the library's options."""
    return format_diagnostic(diagnostic, _COMMON_DISPLAY_NAMES | display_names)


def raise_with_parameter_names(error: ValueError, display_names: dict[str, str]) -> NoReturn:
    """Raises ``error`` again, with `format_message` applied if it comes from the library."""
    if "_diagnostic" not in vars(error):
        raise error
    raise ValueError(format_message(vars(error)["_diagnostic"], display_names)) from None


def raise_divergence(
    report: _core.Report, rate_name: str, rate_scale: float, suggested_fix: str
) -> None:
    """Raises DivergenceError. ``rate_scale`` is the library's rate when the parameter is 1."""
    limit_text = ""
    if report.stable_rate is not None:
        limit_text = f"The largest stable {rate_name} is {report.stable_rate / rate_scale:.3g}. "
    raise DivergenceError(
        f"The fit diverged: the learning rate makes the loss grow. {limit_text}"
        f"Use a smaller rate, scale the columns, or {suggested_fix}."
    )


def format_separation_message(
    estimator: Any, report: _core.Report, penalty_name: str, used_columns: Any = None
) -> str:
    """Returns the warning for separable data.

    ``used_columns`` has the indices of the columns in the fit, or is None if all were used.
    """
    max_shown_count = 12
    columns = report.separating_features
    if used_columns is not None:
        columns = used_columns[columns].tolist()
    names = getattr(estimator, "feature_names_in_", None)
    shown_names = [repr(j if names is None else names[j]) for j in columns[:max_shown_count]]
    remainder_text = (
        f" and {len(columns) - max_shown_count} more" if len(columns) > max_shown_count else ""
    )
    subject = "classes" if is_classifier(estimator) else "targets of 0"
    return (
        f"The {subject} are separable, completely or partially, by the columns "
        f"{', '.join(shown_names)}{remainder_text}, so the coefficients have no finite optimum. "
        f"Add a penalty with {penalty_name}."
    )


def warn_convergence(message: str, stacklevel: int = 4) -> None:
    """Warns. By default it skips this function, the estimator's convergence check and its `fit`."""
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
