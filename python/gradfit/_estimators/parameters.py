"""Validates scikit-learn's parameters and converts them to the C++ library's options."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import cpu_count  # type: ignore[import-untyped]
from sklearn.utils import check_random_state


@dataclass(frozen=True)
class Constraint:
    """A predicate on a parameter's value, with its description for error messages."""

    is_satisfied_by: Callable[[Any], object]
    description: str

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            lambda v: self.is_satisfied_by(v) or other.is_satisfied_by(v),
            f"{self.description} or {other.description}",
        )


def allow_number(is_satisfied_by: Callable[[Any], bool], description: str) -> Constraint:
    """Returns a constraint that accepts real numbers for which ``is_satisfied_by`` is true."""
    return Constraint(
        lambda v: isinstance(v, Real) and is_satisfied_by(v), f"a number {description}"
    )


def allow_choices(*names: str) -> Constraint:
    """Returns a constraint that accepts the strings ``names``."""
    prefix = "one of " if len(names) > 1 else ""
    return Constraint(
        lambda v: isinstance(v, str) and v in names, prefix + ", ".join(map(repr, names))
    )


def allow_list(constraint: Constraint) -> Constraint:
    """Returns a constraint that accepts non-empty lists whose items satisfy ``constraint``."""
    return Constraint(
        lambda v: ARRAY.is_satisfied_by(v) and len(v) and all(map(constraint.is_satisfied_by, v)),
        f"a list, each {constraint.description}",
    )


NONE = Constraint(lambda v: v is None, "None")
# scikit-learn's default for a parameter that it will remove. It means that the parameter is unset.
DEPRECATED = allow_choices("deprecated")
BOOLEAN = Constraint(lambda v: isinstance(v, bool | np.bool_), "True or False")
ARRAY = Constraint(lambda v: not isinstance(v, str) and np.ndim(v) == 1, "an array")
MATRIX = Constraint(lambda v: np.ndim(v) == 2, "a matrix")
POSITIVE_INTEGER = Constraint(
    lambda v: isinstance(v, Integral) and int(v) >= 1, "an integer of 1 or more"
)
POSITIVE = allow_number(lambda v: 0 < v < math.inf, "above 0")
NON_NEGATIVE = allow_number(lambda v: 0 <= v < math.inf, "of 0 or more")
FRACTION = allow_number(lambda v: 0 < v < 1, "between 0 and 1")
RATIO = allow_number(lambda v: 0 <= v <= 1, "from 0 to 1")

SQUARED_LOSS_FACTOR = 2.0  # The library's squared loss is twice scikit-learn's.
# The `l1_ratio` that each `penalty` implies. Other penalties use the `l1_ratio` parameter.
L1_RATIOS = {None: 0.0, "l2": 0.0, "l1": 1.0}

# scikit-learn's solver names for generalized linear models.
GLM_SOLVERS = ("auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
SOLVER_NAME = "gradfit"  # The attribute `solver_`, for any value of `solver`.

# Constraints that apply to every estimator that has the parameter.
COMMON_CONSTRAINTS = {
    "alpha": NON_NEGATIVE,
    "class_weight": NONE
    | allow_choices("balanced")
    | Constraint(lambda v: isinstance(v, dict), "a dict"),
    "copy_X": BOOLEAN,
    "cv": NONE
    | Constraint(lambda v: isinstance(v, Integral) and int(v) >= 2, "an integer of 2 or more")
    | Constraint(
        lambda v: hasattr(v, "split") or isinstance(v, Iterable), "a splitter or its splits"
    ),
    "device": allow_choices("cpu", "cuda"),
    "early_stopping": BOOLEAN,
    "fit_intercept": BOOLEAN,
    "max_iter": POSITIVE_INTEGER,
    "n_iter_no_change": POSITIVE_INTEGER,
    "n_jobs": NONE | Constraint(lambda v: isinstance(v, Integral) and v != 0, "a nonzero integer"),
    "positive": BOOLEAN,
    "random_state": NONE
    | Constraint(lambda v: isinstance(v, Integral) and 0 <= int(v) < 2**32, "a seed")
    | Constraint(lambda v: isinstance(v, np.random.RandomState), "a RandomState"),
    "scoring": NONE
    | Constraint(lambda v: isinstance(v, str) or callable(v), "a name or a function"),
    "selection": allow_choices("cyclic", "random"),
    "tol": NON_NEGATIVE,
    "validation_fraction": FRACTION,
    "verbose": BOOLEAN | allow_number(lambda v: v >= 0, "of 0 or more"),
    "warm_start": BOOLEAN,
}


def check_values(
    owner_name: str, values: dict[str, Any], constraints: dict[str, Constraint]
) -> None:
    """Raises ValueError for the first of the parameter ``values`` that violates its constraint."""
    for name, constraint in (COMMON_CONSTRAINTS | constraints).items():
        if name in values and not constraint.is_satisfied_by(values[name]):
            raise ValueError(
                f"The {name!r} parameter of {owner_name} must be "
                f"{constraint.description}. Got {values[name]!r} instead."
            )


def check_parameters(estimator: object, constraints: dict[str, Constraint]) -> None:
    """Calls `check_values` on the parameters of ``estimator``."""
    check_values(type(estimator).__name__, vars(estimator), constraints)


def make_seed(random_state: Any) -> int:
    """Returns ``random_state`` if it is an integer, as for ``--seed``, or else draws a seed."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def resolve_thread_count(n_jobs: int | None) -> int | None:
    """Converts ``n_jobs`` to a thread count. None makes the library use all available cores."""
    if n_jobs is None or n_jobs == -1:
        return None
    return int(n_jobs) if n_jobs > 0 else max(1, int(cpu_count()) + 1 + int(n_jobs))


def convert_tol_to_gap(tol: float, default_tol: float) -> float:
    """Converts ``tol``, a gradient tolerance, to a relative gap, which scales with its square."""
    default_gap = 1e-10
    return default_gap * float(tol / default_tol) ** 2


def make_penalty_options(strength: Any, ratio: Any) -> dict[str, Any]:
    """Returns the options ``l1`` and ``l2`` for an L1 ``ratio``. ``strength`` may be an array."""
    return {"l1": strength * ratio, "l2": strength * (1 - ratio)}


def make_optional_l1_options(strength: float, ratio: float) -> dict[str, Any]:
    """Calls `make_penalty_options`, but leaves the option ``l1`` unset if it would be 0."""
    penalty = make_penalty_options(strength, ratio)
    return penalty | {"l1": penalty["l1"] or None}
