"""Gradient descent on a user-supplied function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import DivergenceError

__all__ = ["Minimum", "minimize"]

FloatArray = NDArray[np.float64]


@dataclass(frozen=True)
class Minimum:
    """The result of `minimize`: the final point with the lowest value among all runs.

    Each list has one entry per starting point, with ``x0`` first.

    Attributes
    ----------
    x : float or ndarray
        The best final point, with the shape of ``x0``.
    fun : float
        The value of the function at ``x``.
    status : str
        The status of the best run.
    best : int
        The index of the best run in the lists below.
    paths : list of ndarray
        The iterates of each run.
    values : list of ndarray
        The function values of each run.
    statuses, messages : list of str
        The status of each run, and its explanation.
    """

    x: Any
    fun: float
    status: str
    best: int
    paths: list[FloatArray] = field(repr=False)
    values: list[FloatArray] = field(repr=False)
    statuses: list[str] = field(repr=False)
    messages: list[str] = field(repr=False)
    _make_plots: Callable[[], list[_core.Plot]] = field(repr=False, compare=False)


def minimize(
    f: Callable[[Any], Any],
    x0: Any,
    gradient: Callable[[Any], Any] | None = None,
    learning_rate: float | None = None,
    restarts: int = 0,
    bounds: Any = None,
    random_state: Any = 0,
    *,
    max_iter: int = 10_000,
    tol: float | None = None,
    momentum: float = 0.0,
    check_gradient: bool = True,
) -> Minimum:
    """Minimizes ``f`` by gradient descent from ``x0`` and from ``restarts`` random points.

    Parameters
    ----------
    f : callable
        Takes a number or an array with the shape of ``x0``, and returns a number.
    x0 : float or array
        The first starting point.
    gradient : callable, optional
        The gradient of ``f``. By default, it is approximated by central differences.
    learning_rate : float, optional
        If given, every step is ``x - learning_rate * gradient(x)``. By default, the rate is
        selected automatically.
    restarts : int, default=0
        Number of additional runs from random starting points.
    bounds : (low, high), or one such pair for each coordinate, optional
        The box that random starting points are drawn from. It does not constrain the iterates.
    random_state : int, Generator, RandomState or None, default=0
        Seed for the random starting points.
    max_iter : int, default=10000
        Maximum number of steps in each run.
    tol : float, optional
        Stop after a step that changes the value by less than ``tol``. By default, stop when the
        change is within rounding error.
    momentum : float, default=0.0
        Fraction of the previous step that is added to each step.
    check_gradient : bool, default=True
        Check ``gradient`` against finite differences of ``f`` near ``x0``.

    Returns
    -------
    Minimum
        The final point with the lowest value, and the path of every run.

    Raises
    ------
    DivergenceError
        If every run diverges. Its ``minimum`` attribute has the paths.

    Warns
    -----
    RuntimeWarning
        If some runs diverge, or if the best point may not be a minimum.

    Examples
    --------
    >>> import gradfit
    >>> result = gradfit.minimize(lambda x: x**4 - 3 * x**2 + x, 2.0, restarts=5, bounds=(-2, 2))
    >>> round(result.x, 4), round(result.fun, 4), result.status
    (-1.3008, -3.5139, 'converged')
    """
    start = np.asarray(x0, dtype=np.float64)
    wrapped_function = _wrap_function(f, "function", start.shape, 1)
    if restarts < 0:
        raise ValueError(f"restarts must be an integer of 0 or more, got {restarts}")
    options = _core.MinimizeOptions()
    options.learning_rate = None if learning_rate is None else float(learning_rate)
    options.tol = None if tol is None else float(tol)
    options.momentum, options.max_iter = float(momentum), int(max_iter)
    options.restarts, options.check_gradient = int(restarts), bool(check_gradient)
    options.bounds, options.seed = _convert_bounds(bounds), _make_seed(random_state)

    def evaluate_objective(x: FloatArray) -> float:
        return float(wrapped_function(x)[0])

    wrapped_gradient = (
        None if gradient is None else _wrap_function(gradient, "gradient", start.shape, start.size)
    )
    result = _core.minimize(evaluate_objective, start.ravel().tolist(), wrapped_gradient, options)
    descents = result.descents
    paths = [descent.points.reshape(-1, *start.shape) for descent in descents]
    status = descents[result.best].status
    best_point = (
        np.full(start.shape, np.nan) if status == "diverged" else paths[result.best][-1].copy()
    )
    minimum = Minimum(
        x=best_point if start.ndim else float(best_point),
        fun=result.value,
        status=status,
        best=result.best,
        paths=paths,
        values=[descent.values for descent in descents],
        statuses=[descent.status for descent in descents],
        messages=[descent.message for descent in descents],
        _make_plots=lambda: result.make_plots(evaluate_objective),
    )
    _report_failures(minimum)
    return minimum


def _wrap_function(
    function: Callable[[Any], Any], name: str, shape: tuple[int, ...], size: int
) -> Callable[[FloatArray], FloatArray]:
    """Adapts ``function`` to flat arrays: its input has ``shape`` and its output ``size`` values.

    The wrapper returns NaN after an arithmetic or domain error. ``name`` is used in error messages.
    """

    def call_function(x: FloatArray) -> FloatArray:
        try:
            with np.errstate(all="ignore"):
                result = function(x.reshape(shape)[()])
        except (ArithmeticError, ValueError) as error:
            # A divergent step ends only its own run. `math` raises ValueError outside a domain.
            if isinstance(error, ValueError) and not _is_domain_error(error):
                raise
            return np.full(size, np.nan)
        if result is None or np.size(result) != size:
            raise ValueError(f"The {name} must return {size} number(s), but returned {result!r}.")
        return np.array(result, dtype=np.float64).ravel()

    return call_function


def _is_domain_error(error: ValueError) -> bool:
    """Returns whether ``error`` is a `math` domain error, whose text changed in Python 3.14."""
    return str(error).startswith(("math domain error", "expected a "))


def _convert_bounds(bounds: Any) -> list[tuple[float, float]]:
    box = np.asarray([] if bounds is None else bounds, dtype=np.float64)
    if box.size and box.shape[-1:] != (2,):
        raise ValueError("bounds must be (low, high), or one such pair for each coordinate")
    return [(low, high) for low, high in box.reshape(-1, 2).tolist()]


def _make_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state) % 2**64
    generator = (
        random_state if hasattr(random_state, "bytes") else np.random.default_rng(random_state)
    )
    return int.from_bytes(generator.bytes(8), "little")


def _report_failures(minimum: Minimum) -> None:
    """Raises DivergenceError if all runs diverged, and warns of other convergence failures."""
    diverged_indices = [k for k, status in enumerate(minimum.statuses) if status == "diverged"]
    if minimum.status == "diverged":
        error = DivergenceError(f"Every start diverged: {minimum.messages[0]}.")
        vars(error)["minimum"] = minimum
        raise error
    notes = (
        []
        if minimum.status == "converged"
        else [f"The best point may not be a minimum: {minimum.messages[minimum.best]}."]
    )
    if diverged_indices:
        notes.append(
            f"{len(diverged_indices)} of {len(minimum.paths)} starts diverged: "
            f"{minimum.messages[diverged_indices[0]]}."
        )
    for note in notes:
        warnings.warn(note, RuntimeWarning, stacklevel=3)
