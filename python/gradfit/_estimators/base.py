"""The base class of the estimators, which calls the C++ library and stores its results."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gradfit import _core
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.export import ExportMixin
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.margins import InterceptRemainders, compute_margins, compute_sparse_margins
from gradfit._estimators.parameters import (
    Constraint,
    check_parameters,
    convert_tol_to_gap,
    resolve_thread_count,
)
from gradfit._matrices import make_matrix_view


def _stack_coefficients(models: list[_core.Model]) -> FloatArray:
    """Returns the coefficients of ``models``, with one row per equation."""
    parts = [model.coefficients.reshape(len(model.intercepts), -1) for model in models]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def convert_to_sparse(coef: Any) -> Any:
    """Converts ``coef`` to the CSR type that scikit-learn is configured to return."""
    is_array = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if is_array else sparse.csr_matrix)(coef)


class LinearModel(ExportMixin, BaseEstimator):
    """A linear model with a row of ``coef_`` for each target or class.

    Users may modify ``coef_`` and ``intercept_``; predictions use their current values.
    """

    _constraints: ClassVar[dict[str, Constraint]] = {}
    # The text that replaces a library option's name in messages, such as "alpha" for "l2".
    _option_display_names: ClassVar[dict[str, str]] = {}
    _default_tol: ClassVar[float] = 1e-4

    coef_: Any
    intercept_: Any
    _models: list[_core.Model]
    _remainders: InterceptRemainders | None = None  # Derived from `_models`.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def _prepare_features(self, X: Any, *, reset: bool = True) -> Any:
        """Validates the parameters and converts ``X``. ``reset`` records its feature names."""
        check_parameters(self, self._constraints)
        return inputs.convert_features(self, X, reset=reset)

    def _make_convergence_options(self) -> dict[str, Any]:
        """Returns the default solver's options for ``tol`` and ``max_iter``."""
        return {
            "tol": convert_tol_to_gap(self.tol, self._default_tol),
            "max_iter": getattr(self, "max_iter", None),
        }

    def _get_thread_count(self) -> int | None:
        return resolve_thread_count(getattr(self, "n_jobs", None))

    def _make_core_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Adds the options common to all estimators, and converts NumPy scalars to Python."""
        common_options = {
            "standardize": False,
            "intercept": self.fit_intercept,
            "threads": self._get_thread_count(),
        }
        common_options["positive"] = getattr(self, "positive", False) or None
        common_options["device"] = getattr(self, "device", None)
        return {
            k: v.item() if isinstance(v, np.generic) else v
            for k, v in (common_options | options).items()
        }

    def _run_fit(
        self,
        x: Any,
        y: NDArray[Any],
        weights: FloatArray | None,
        options: dict[str, Any],
        *,
        labels: tuple[object, ...] = (),
        start: FloatArray | None = None,
        resume: _core.Checkpoint | None = None,
        offsets: FloatArray | None = None,
        plan: _core.CrossValidationPlan | None = None,
        singular_values: bool = False,
        record_path: bool = False,
    ) -> _core.Model:
        """Fits one model to ``x`` and ``y``, in this process or on Dask partitions."""
        core_options = self._make_core_options(options)
        label_names = [str(label) for label in labels]
        verbose = bool(getattr(self, "verbose", False))
        try:
            if inputs.is_partitioned(x):
                transport = x.make_transport(y, weights, offsets)
                start_values = [] if start is None else start.tolist()
                model: _core.Model = transport.run_fit(
                    lambda: _core.fit_distributed(
                        transport, x.columns, core_options, label_names, start_values, verbose
                    ),
                    core_options,
                )
                return model
            return _core.fit(
                x,
                inputs.convert_to_doubles(y, self._get_thread_count()),
                weights,
                offsets,
                core_options,
                label_names,
                start,
                resume,
                plan,
                singular_values,
                record_path,
                verbose,
            )
        except ValueError as error:
            diagnostics.raise_with_parameter_names(error, self._option_display_names)

    def _store_results(self, models: list[_core.Model], *, single_output: bool) -> None:
        """Sets the fitted attributes. ``single_output`` removes their target axis."""
        self._store_models(models)
        self.coef_ = _stack_coefficients(models)
        self.intercept_ = np.array(
            [intercept for model in models for intercept in model.intercepts]
        )
        if single_output:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]

    def _store_models(self, models: list[_core.Model]) -> None:
        """Stores ``models``, with their worst status and largest gap."""
        self._models, self._remainders = models, InterceptRemainders.from_models(models)
        self.status_ = diagnostics.get_worst_report(models).status
        gaps = [model.report.gap for model in models]
        self.gap_ = float(np.max([np.nan if gap is None else gap for gap in gaps]))

    def _store_regression_results(
        self, models: list[_core.Model], y: Any, *, squeeze: bool = True
    ) -> None:
        """Sets the fitted attributes with the shapes of scikit-learn's regressors.

        ``squeeze`` makes ``coef_`` 1-D if ``y`` has a single column.
        """
        self._store_results(models, single_output=y.ndim == 1)
        if squeeze and len(models) == 1:
            self.coef_ = self.coef_.ravel()
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def _warn_if_not_converged(self) -> None:
        report = diagnostics.get_worst_report(self._models)
        if report.separating_features:
            diagnostics.warn_convergence(
                diagnostics.format_separation_message(
                    self, report, self._option_display_names.get("l2", "l2")
                )
            )
        elif report.status != "converged":
            cause = (
                diagnostics.format_message(report.diagnostic, self._option_display_names)
                or "it reached the iteration limit"
            )
            diagnostics.warn_convergence(f"The fit did not converge to the optimum: {cause}.")

    def _get_coefficients(self) -> tuple[FloatArray, FloatArray]:
        """Returns the current ``coef_`` as a dense 2-D array, and an intercept for each row."""
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        coefficients = np.atleast_2d(np.asarray(coef, dtype=np.float64))
        intercepts = np.empty(len(coefficients))
        intercepts[:] = self.intercept_
        return coefficients, intercepts

    def _get_warm_start(self, equation_count: int, feature_count: int) -> FloatArray | None:
        """Returns the previous fit's parameters if ``warm_start`` is set, and else None.

        The array has each equation's intercept followed by its coefficients.
        """
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coefficients, intercepts = self._get_coefficients()
        if coefficients.shape != (equation_count, feature_count):
            raise ValueError(
                f"warm_start needs the shape of the previous coef_, {coefficients.shape}, but this "
                f"data has {(equation_count, feature_count)}; use the same columns and targets, "
                "or set warm_start=False."
            )
        return np.column_stack([intercepts, coefficients]).ravel()

    def _compute_margins(self, X: Any) -> FloatArray:
        """Returns the margins of the rows of ``X``, with one column per equation."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = inputs.validate_features(self, X, reset=False)
        x = make_matrix_view(X)
        if sparse.issparse(self.coef_) and self._remainders is None:
            margins = compute_sparse_margins(X, self.coef_, self.intercept_)
            if margins is not None:
                return margins
        return self._compute_matrix_margins(x)

    def _compute_matrix_margins(self, x: _core.Matrix) -> FloatArray:
        """Implements `_compute_margins` for features that are already converted."""
        return compute_margins(
            x, *self._get_coefficients(), self._remainders, self._get_thread_count()
        )

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_remainders", None)
        if "_models" in state:
            state["_packed"] = [model.pack() for model in state.pop("_models")]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_packed" in state:
            state["_models"] = [_core.unpack(*packed) for packed in state.pop("_packed")]
            state["_remainders"] = InterceptRemainders.from_models(state["_models"])
        # A pickle of an earlier release lacks the parameters that were added since.
        for base in type(self).__mro__:
            state = (getattr(vars(base).get("__init__"), "__kwdefaults__", None) or {}) | state
        super().__setstate__(state)


class SparseCoefficientsMixin:
    """Adds scikit-learn's ``sparsify`` and ``densify`` methods."""

    coef_: Any

    def sparsify(self: Any) -> Any:
        """Store ``coef_`` as a sparse matrix, which saves memory when most of it is zero."""
        check_is_fitted(self)
        self.coef_ = convert_to_sparse(self.coef_)
        return self

    def densify(self: Any) -> Any:
        """Store ``coef_`` as a NumPy array again."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
