"""The base class of the SGD estimators, which maps their parameters to the library's options."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._estimators import diagnostics, inputs, used_columns
from gradfit._estimators.base import LinearModel, SparseCoefficientsMixin
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import (
    BOOLEAN,
    L1_RATIOS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    RATIO,
    SQUARED_LOSS_FACTOR,
    Constraint,
    allow_choices,
    allow_number,
    make_penalty_options,
    make_seed,
)

REGRESSION_LOSSES = {
    "squared_error": "squared",
    "huber": "huber",
    "epsilon_insensitive": "epsilon-insensitive",
    "squared_epsilon_insensitive": "squared-epsilon-insensitive",
}
CLASSIFICATION_LOSSES = {
    "hinge": "hinge",
    "log_loss": "logistic",
    "modified_huber": "modified-huber",
    "squared_hinge": "squared-hinge",
    "perceptron": "perceptron",
}

SGD_CONSTRAINTS = {
    "penalty": NONE | allow_choices("l2", "l1", "elasticnet"),
    "l1_ratio": NONE | RATIO,
    "tol": NONE | NON_NEGATIVE,
    "shuffle": BOOLEAN,
    "epsilon": NON_NEGATIVE,
    "learning_rate": Constraint(
        allow_choices("auto", "constant", "optimal", "invscaling", "adaptive").is_satisfied_by,
        "'auto', 'constant', 'optimal', 'invscaling' or 'adaptive' "
        "('pa1' and 'pa2' are not supported)",
    ),
    "eta0": NONE | POSITIVE,
    "power_t": NON_NEGATIVE,
    "average": BOOLEAN | POSITIVE_INTEGER | allow_number(lambda v: v == 0, "of 0"),
}


@dataclass
class FitTask:
    """The data of one fit: a regression target, or one class against the rest."""

    y: NDArray[Any]
    weights: FloatArray | None
    labels: tuple[object, ...] = ()


# A row of coefficients and an intercept for each task.
InitialParameters = tuple[FloatArray, FloatArray]


class SGDModel(SparseCoefficientsMixin, LinearModel):
    _option_display_names: ClassVar[dict[str, str]] = {"l2": "alpha"}
    # Any other value of `power_t` selects the "invscaling" schedule.
    _default_power: ClassVar[float]
    _columns: list[used_columns.ColumnIndices]  # For each model. Pickles contain this name.

    def _prepare_local_features(self, X: Any, *, reset: bool = True) -> Any:
        inputs.reject_dask(
            X,
            f"{type(self).__name__} processes rows sequentially, so it cannot run on a cluster. "
            "Use LogisticRegression or Ridge",
        )
        return self._prepare_features(X, reset=reset)

    def _get_schedule(self) -> str:
        if self.learning_rate != "auto":
            return str(self.learning_rate)
        return "auto" if self.eta0 is None and self.power_t == self._default_power else "invscaling"

    def _get_loss_factor(self) -> float:
        """Returns the ratio of the library's loss to scikit-learn's."""
        return SQUARED_LOSS_FACTOR if self.loss == "squared_error" else 1.0

    def _compute_rate_scale(self, task: FitTask) -> float:
        """Returns the factor from scikit-learn's learning rate to the library's.

        scikit-learn scales a step by the row's weight, and the library by its ratio to the mean
        weight.
        """
        weights = task.weights
        mean_weight = (
            1.0 if weights is None else float(weights.sum() / (np.count_nonzero(weights) or 1))
        )
        return mean_weight / self._get_loss_factor()

    def _make_rate_options(self, task: FitTask) -> dict[str, Any]:
        schedule = self._get_schedule()
        if schedule == "auto":
            return {"self_tuning": True}
        scale = self._compute_rate_scale(task)
        if schedule == "optimal":
            if self.alpha == 0:
                raise ValueError("alpha must be > 0 since learning_rate is 'optimal'.")
            # Bottou's heuristic: the rate starts at alpha ** -0.25 and decays as 1 / (alpha t).
            return {"t0": scale / self.alpha, "t1": self.alpha**-0.75}
        default_eta0 = 0.01
        rate = {"learning_rate": scale * (default_eta0 if self.eta0 is None else self.eta0)}
        return rate | (
            {"power": self.power_t} if schedule == "invscaling" else {"schedule": schedule}
        )

    def _make_penalty_options(
        self, task: FitTask, checkpoint: _core.Checkpoint | None
    ) -> dict[str, Any]:
        ratio = L1_RATIOS.get(self.penalty, self.l1_ratio)
        if ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        # scikit-learn divides the weighted loss by the row count, and the library by the total
        # weight.
        row_count = len(task.y)
        weight = inputs.compute_total_weight(task.weights, row_count)
        if checkpoint and self._get_schedule() == "auto":
            row_count, weight = row_count + checkpoint.rows, weight + checkpoint.weight
        strength = (
            0.0
            if self.penalty is None
            else self.alpha * self._get_loss_factor() * row_count / weight
        )
        return make_penalty_options(strength, ratio)

    def _make_stopping_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"max_iter": self.max_iter}
        if self.early_stopping:
            options |= {"early_stopping": True, "validation_size": self.validation_fraction}
        if self.tol is None:
            return options | {"n_iter_no_change": self.max_iter + 1}
        scale = 1.0 if self._get_schedule() == "auto" else self._get_loss_factor()
        return options | {"n_iter_no_change": self.n_iter_no_change, "tol": scale * self.tol}

    def _fit_tasks(
        self,
        x: _core.Matrix,
        tasks: list[FitTask],
        start: InitialParameters | None,
        *,
        resume: bool,
    ) -> None:
        """Fits each task and sets the fitted attributes. ``resume`` continues from checkpoints."""
        if resume and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        has_epsilon = self.loss in REGRESSION_LOSSES and self.loss != "squared_error"
        common_options = ({} if resume else self._make_stopping_options()) | {
            "solver": "sgd",
            "loss": (REGRESSION_LOSSES | CLASSIFICATION_LOSSES)[self.loss],
            "epsilon": self.epsilon if has_epsilon else None,
            "sampling": "shuffle" if self.shuffle else "in-order",
            "average": int(self.average) or None,
            "seed": make_seed(self.random_state),
        }
        models = list(vars(self).get("_models", [])) if resume else []
        is_resumed = bool(models)
        column_lists = list(vars(self).get("_columns", [None] * len(models))) if is_resumed else []
        x_used, columns = used_columns.select_used_columns(x, column_lists, start and start[0])
        column_indices = slice(None) if columns is None else columns.astype(np.intp)
        coef, intercept = np.zeros((len(tasks), x.columns)), np.zeros(len(tasks))
        for k, task in enumerate(tasks):
            if task.weights is not None and not task.weights.any():
                if not (is_resumed and start):
                    raise ValueError(
                        "class_weight gives every row a weight of zero; add other rows."
                    )
                coef[k], intercept[k] = start[0][k], start[1][k]
                continue
            checkpoint = _core.Checkpoint() if resume else None
            if is_resumed:
                checkpoint = used_columns.remap_checkpoint(
                    models[k].checkpoint, column_lists[k], columns, x.columns
                )
            task_start = start and np.concatenate(
                [start[1][k : k + 1], start[0][k][column_indices]]
            )
            model = self._fit_task(x_used, task, common_options, task_start, checkpoint)
            coef[k][column_indices], intercept[k] = model.coefficients, model.intercepts[0]
            models[k : k + 1], column_lists[k : k + 1] = [model], [columns]
        self._store_models(models)
        self.coef_, self.intercept_, self._columns = coef, intercept, column_lists
        self.n_iter_ = max(model.report.iterations for model in models)
        self.t_ = 1.0 + max(model.checkpoint.steps for model in models if model.checkpoint)

    def _fit_task(
        self,
        x: _core.Matrix,
        task: FitTask,
        common_options: dict[str, Any],
        start: FloatArray | None,
        checkpoint: _core.Checkpoint | None,
    ) -> _core.Model:
        """Runs SGD on one task. Raises DivergenceError if it diverges."""
        options = (
            common_options
            | self._make_penalty_options(task, checkpoint)
            | self._make_rate_options(task)
        )
        model = self._run_fit(
            x, task.y, task.weights, options, labels=task.labels, start=start, resume=checkpoint
        )
        if model.report.status == "diverged":
            suggested_fix = "remove learning_rate and eta0 to select the rate automatically"
            diagnostics.raise_divergence(
                model.report, "eta0", self._compute_rate_scale(task), suggested_fix
            )
        return model

    def _make_initial_parameters(
        self,
        task_count: int,
        feature_count: int,
        *,
        use_previous: bool,
        coef: Any = None,
        intercept: Any = None,
    ) -> InitialParameters | None:
        """Returns the initial coefficients and intercepts, or None for the default.

        With ``use_previous``, ``coef`` and ``intercept`` default to those of the previous fit.
        """
        if use_previous and hasattr(self, "coef_"):
            previous_coef, previous_intercept = self._get_coefficients()
            coef = previous_coef if coef is None else coef
            intercept = previous_intercept if intercept is None else intercept
        if coef is None and intercept is None:
            return None
        coef = np.zeros((task_count, feature_count)) if coef is None else np.atleast_2d(coef)
        intercept = np.zeros(task_count) if intercept is None else np.atleast_1d(intercept)
        if coef.shape != (task_count, feature_count):
            raise ValueError(
                "Provided coef_init does not match dataset: "
                f"it needs shape {(task_count, feature_count)}."
            )
        if intercept.shape != (task_count,):
            raise ValueError(
                f"Provided intercept_init does not match dataset: it needs shape {(task_count,)}."
            )
        return np.asarray(coef, np.float64), np.asarray(intercept, np.float64)

    def _warn_if_sgd_not_converged(self) -> None:
        # With a fixed schedule, gradient noise leaves a small gap, which needs no warning.
        max_relative_gap = 0.1
        reports = [model.report for model in self._models]
        separable_reports = [report for report in reports if report.separating_features]
        if separable_reports:
            diagnostics.warn_convergence(
                diagnostics.format_separation_message(
                    self, separable_reports[0], "alpha", self._columns[0]
                )
            )
        elif self.tol is not None and not all(report.stopped_early for report in reports):
            diagnostics.warn_convergence(
                "Maximum number of iteration reached before convergence. "
                "Consider increasing max_iter to improve the fit."
            )
        elif (
            self.tol is not None
            and not self.early_stopping
            and self.status_ != "converged"
            and self.gap_ > max_relative_gap
        ):
            diagnostics.warn_convergence(
                "The fit did not converge to the optimum: "
                f"the objective is {self.gap_:.0%} above it. "
                "Remove learning_rate and eta0 to select the rate automatically."
            )
