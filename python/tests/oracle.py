"""A reference solver for a `Problem`, in long double, that shares no code with gradfit.

It takes damped proximal Newton steps. Objectives and gradients are long doubles. Each step comes
from a QR factorisation of the rows in double, which only has to give a descent direction.
"""

from fractions import Fraction

import numpy as np
from scipy import linalg, optimize, sparse

LongDouble = np.longdouble

# A ridge of this fraction of the curvature makes the step defined for collinear columns. It masks
# no direction of the problems, whose smallest relative curvature is about 1e-18.
MIN_DAMPING = 1e-21
CERTIFIED_GAP = 1e-13  # A thousandth of gradfit's tolerance.


def _compute_softmax_derivatives(y, margins):
    """Returns each row's softmax loss, its derivatives and the class probabilities."""
    row_indices = np.arange(len(y))
    max_indices = margins.argmax(axis=1)
    shifted_margins = margins - margins[row_indices, max_indices][:, None]
    odds = np.exp(shifted_margins)
    odds[row_indices, max_indices] = 0
    losses = np.log1p(odds.sum(axis=1)) - shifted_margins[row_indices, y]
    odds[row_indices, max_indices] = 1
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    derivatives = probabilities.copy()
    derivatives[row_indices, y] = 0
    derivatives[row_indices, y] = -derivatives.sum(axis=1)
    return losses, derivatives, probabilities


def _compute_tweedie_derivatives(y, margins, power):
    """Returns each row's half Tweedie deviance and its first and second derivatives."""

    def integrate_exp(rate, t):  # The integral of exp(rate × s) over s from 0 to t.
        return np.expm1(rate * t) / rate if rate else t

    a, b = 2 - LongDouble(power), 1 - LongDouble(power)
    mean_term, target_term = np.exp(a * margins), y * np.exp(b * margins)
    t = margins - np.log(np.where(y > 0, y, 1))
    losses = np.where(
        y > 0, y**a * (integrate_exp(a, t) - integrate_exp(b, t)), mean_term / (a or 1)
    )
    return losses, mean_term - target_term, a * mean_term - b * target_term


class Oracle:
    """Evaluates and minimizes the objective of a `Problem`.

    `theta` is a flattened matrix with a row for each column of `Z` (the centred and scaled
    features, then the intercept) and a column for each output.
    """

    def __init__(self, problem):
        self.problem = problem
        weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
        has_weight = weights > 0
        X = problem.X[has_weight].astype(LongDouble)
        self.weights = weights[has_weight].astype(LongDouble) / weights.astype(LongDouble).sum()
        self.y = problem.y[has_weight].astype(int if problem.class_count else LongDouble)
        self.offsets = 0 if problem.offsets is None else problem.offsets[has_weight, None]
        self.output_count = problem.class_count if problem.loss == "softmax" else 1

        medians = np.sort(problem.X[has_weight], axis=0)[len(X) // 2]
        centred = X - medians
        deviations = np.sqrt(self.weights @ (centred - self.weights @ centred) ** 2)
        self.shifts = medians * problem.has_intercept
        X -= self.shifts
        root_mean_squares = np.sqrt(np.mean(X * X, axis=0)).astype(float)
        self.scales = np.append(2.0 ** np.frexp(root_mean_squares)[1], 1)
        self.Z = np.column_stack([X, np.full(len(X), problem.has_intercept)]) / self.scales

        def make_parameter_vector(feature_values, intercept_value):
            return np.repeat(
                np.append(feature_values, LongDouble(intercept_value)), self.output_count
            )

        penalty_scales = (
            np.where((deviations > 0) & problem.standardize, deviations, 1) / self.scales[:-1]
        )
        self.l1, self.l2 = (
            make_parameter_vector(problem.l1 * penalty_scales, 0),
            make_parameter_vector(problem.l2 * penalty_scales**2, 0),
        )
        infinity = np.full(len(penalty_scales), np.inf)
        lower_bounds, upper_bounds = (
            (-infinity, infinity)
            if problem.lower_bounds is None
            else (problem.lower_bounds, problem.upper_bounds)
        )
        self.lower_bounds = make_parameter_vector(lower_bounds * self.scales[:-1], -np.inf)
        self.upper_bounds = make_parameter_vector(upper_bounds * self.scales[:-1], np.inf)

    def to_scaled_units(self, coefficients, intercepts, remainders):
        """Returns `theta` for `coefficients` in original units, which have a row per output."""
        centred_intercepts = []
        for output_coefficients, intercept, remainder in zip(
            coefficients, intercepts, remainders, strict=True
        ):
            # With large shifts, cancellation exceeds long double precision, so sum exactly.
            terms = [
                (intercept, 1),
                (remainder, 1),
                *zip(output_coefficients, self.shifts, strict=True),
            ]
            total = sum(Fraction(a) * Fraction(b) for a, b in terms)
            centred_intercepts.append(
                LongDouble(float(total)) + float(total - Fraction(float(total)))
            )
        theta = np.vstack([coefficients.T, centred_intercepts])
        return (theta * self.scales[:, None]).ravel()

    def compute_loss_derivatives(self, theta):
        """Returns each row's loss, derivatives and curvature (for softmax, its probabilities)."""
        margins = self.Z @ theta.reshape(-1, self.output_count) + self.offsets
        loss, loss_parameter = self.problem.loss, self.problem.loss_parameter
        if loss == "softmax":
            return _compute_softmax_derivatives(self.y, margins)
        if loss == "logistic":
            losses, derivatives, probabilities = _compute_softmax_derivatives(
                self.y, np.column_stack([0 * margins, margins])
            )
            return losses, derivatives[:, 1:], probabilities.prod(axis=1, keepdims=True)
        y = self.y[:, None]
        residuals = margins - y
        if loss == "squared":
            terms = residuals**2, 2 * residuals, np.full_like(residuals, 2)
        elif loss == "huber":
            clipped = np.clip(residuals, -loss_parameter, loss_parameter)
            terms = (
                clipped * (residuals - clipped / 2),
                clipped,
                (clipped == residuals).astype(LongDouble),
            )
        else:
            terms = _compute_tweedie_derivatives(
                y, margins, {"poisson": 1, "gamma": 2}.get(loss, loss_parameter)
            )
        return terms[0][:, 0], terms[1], terms[2]

    def compute_objective(self, theta):
        with np.errstate(over="ignore", invalid="ignore"):
            return (
                self.weights @ self.compute_loss_derivatives(theta)[0]
                + self.l2 @ theta**2 / 2
                + self.l1 @ abs(theta)
            )

    def compute_gap_scale(self, objective):
        """Returns the denominator of the relative gap, based on y's scale near an exact fit."""
        if self.problem.class_count:
            return objective
        mean = self.weights @ self.y
        if self.problem.loss in ("squared", "huber"):
            target_scale = self.weights @ (self.y - mean * self.problem.has_intercept) ** 2
        else:
            target_scale = mean ** (2 - {"poisson": 1, "gamma": 2}.get(self.problem.loss, 0))
            target_scale = (
                mean ** (2 - self.problem.loss_parameter)
                if self.problem.loss_parameter
                else target_scale
            )
        return max(objective, 1e-12 * target_scale)

    def _compute_hessian_factor(self, curvatures):
        """Returns a matrix R such that RᵀR is the Hessian of the loss."""
        sqrt_weights = np.sqrt(self.weights[:, None] * curvatures)
        if self.output_count == 1:
            factor = (sqrt_weights * self.Z).astype(float)
        else:
            off_diagonal = 1 - np.eye(self.output_count)
            class_blocks = -curvatures[:, None, :] * off_diagonal
            class_blocks -= np.eye(self.output_count) * class_blocks.sum(axis=2, keepdims=True)
            class_blocks = (sqrt_weights[:, :, None] * class_blocks).astype(float)
            factor = np.einsum("ij,ikl->ikjl", self.Z.astype(float), class_blocks).reshape(
                sqrt_weights.size, -1
            )
        return np.linalg.qr(factor, "r") if len(factor) > factor.shape[1] else factor

    def _compute_min_norm_subgradient(self, theta, gradient):
        """Returns the minimum-norm subgradient, projected onto the feasible directions."""
        right_derivative = gradient + np.where(theta >= 0, self.l1, -self.l1)
        left_derivative = gradient + np.where(theta > 0, self.l1, -self.l1)
        can_increase, can_decrease = (
            (right_derivative < 0) & (theta < self.upper_bounds),
            (left_derivative > 0) & (theta > self.lower_bounds),
        )
        return np.where(can_increase, right_derivative, np.where(can_decrease, left_derivative, 0))

    def _minimize_quadratic_model(self, theta, gradient, hessian_factor, ridge):
        """Runs an active-set method on the quadratic model. Returns the point and the decrease."""
        point, decrease = theta.copy(), 0
        column_norms = np.sqrt((hessian_factor**2).sum(axis=0) + ridge)
        is_subproblem_solved = False
        for _ in range(20 * len(theta)):
            step = point - theta
            model_gradient = (
                gradient + hessian_factor.T @ (hessian_factor @ step.astype(float)) + ridge * step
            )
            subgradient = self._compute_min_norm_subgradient(point, model_gradient)
            is_fixed = (
                (point == self.lower_bounds)
                | (point == self.upper_bounds)
                | ((point == 0) & (self.l1 > 0))
            )
            if is_subproblem_solved:
                released_index = np.argmax(is_fixed * abs(subgradient) / column_norms)
                if not is_fixed[released_index] or subgradient[released_index] == 0:
                    break
                is_fixed[released_index] = False
            free_indices = np.flatnonzero(~is_fixed)
            stacked = np.vstack(
                [
                    hessian_factor[:, free_indices],
                    np.diag(np.sqrt(ridge[free_indices]).astype(float)),
                ]
            )
            factor = np.linalg.qr(stacked, "r")
            direction = -linalg.cho_solve(
                (factor, False), subgradient[free_indices].astype(float)
            ).astype(LongDouble)
            if (
                is_subproblem_solved
                and direction[free_indices == released_index] * subgradient[released_index] >= 0
            ):
                break  # The released subgradient was rounding error.
            breakpoints = np.where(
                direction > 0, self.upper_bounds[free_indices], self.lower_bounds[free_indices]
            )
            crosses_zero = (
                (self.l1[free_indices] > 0)
                & (point[free_indices] * direction < 0)
                & (np.sign(breakpoints) == np.sign(direction))
            )
            breakpoints[crosses_zero] = 0
            max_lengths = np.divide(
                breakpoints - point[free_indices],
                direction,
                np.full_like(direction, np.inf),
                where=direction != 0,
            )
            step_length = max_lengths.min(initial=1)
            decrease -= subgradient[free_indices] @ direction * step_length * (1 - step_length / 2)
            point[free_indices] = np.where(
                max_lengths <= step_length,
                breakpoints,
                point[free_indices] + step_length * direction,
            )
            is_subproblem_solved = step_length == 1
        return point, decrease

    def minimize(self, start=None):
        """Returns the best `theta` found, and whether it is certified as optimal.

        It is certified if the undamped Newton model predicts no decrease above the tolerance, and
        the KKT conditions hold.
        """
        theta = np.clip(
            np.zeros_like(self.l1) if start is None else start, self.lower_bounds, self.upper_bounds
        )
        damping = 1 if start is None else MIN_DAMPING
        objective = self.compute_objective(theta)
        for _ in range(400):
            gap_tolerance = CERTIFIED_GAP * self.compute_gap_scale(objective)
            if objective <= gap_tolerance:  # No loss is negative.
                return theta, True
            _, derivatives, curvatures = self.compute_loss_derivatives(theta)
            gradient = (self.Z.T @ (self.weights[:, None] * derivatives)).ravel() + self.l2 * theta
            hessian_factor = self._compute_hessian_factor(curvatures)
            curvature_scale = (
                1
                if self.problem.loss in ("squared", "huber")
                else objective + (hessian_factor**2).sum()
            )
            point, decrease = self._minimize_quadratic_model(
                theta, gradient, hessian_factor, self.l2 + damping * curvature_scale
            )
            if decrease <= gap_tolerance and damping == MIN_DAMPING:
                coordinate_decreases = self._compute_min_norm_subgradient(theta, gradient) ** 2 / (
                    self.l2 + curvature_scale
                )
                if coordinate_decreases.max() <= 2 * gap_tolerance:
                    return theta, True
            for step_length in 0.25 ** np.arange(8):
                trial = point if step_length == 1 else theta + step_length * (point - theta)
                trial_objective = self.compute_objective(trial)
                if trial_objective <= objective - step_length * decrease / 10 + gap_tolerance / 10:
                    theta, objective = trial, trial_objective
                    break
            damping = max(MIN_DAMPING, damping / 30) if step_length == 1 else damping / step_length
        return theta, False

    def is_separable(self, max_margin=1):
        """Returns whether a feasible direction decreases some row's loss and increases none.

        Solves a linear program, and returns None if that fails. The LP solver accepts constraint
        violations of 1e-7, so a larger `max_margin` makes the test stricter.
        """
        problem = self.problem
        if problem.l1 or problem.l2 or problem.loss in ("squared", "huber", "gamma"):
            return False
        Z = self.Z.astype(float)
        bounds = np.column_stack([self.lower_bounds, self.upper_bounds]).astype(float)
        if problem.lower_bounds is None:
            # An orthonormal basis keeps ill-conditioned directions above the LP tolerance.
            Z = linalg.orth(Z, rcond=1e-13) * np.sqrt(len(Z))
            bounds = np.tile([-np.inf, np.inf], (Z.shape[1] * self.output_count, 1))
        upper_limits = max_margin
        if problem.loss == "softmax":
            row_indices, other_classes = np.nonzero(self.y[:, None] != np.arange(self.output_count))
            signs = (
                np.eye(self.output_count)[self.y[row_indices]]
                - np.eye(self.output_count)[other_classes]
            )
            margin_matrix = (Z[row_indices, :, None] * signs[:, None, :]).reshape(
                len(row_indices), -1
            )
        elif problem.loss == "logistic":
            margin_matrix = Z * (2 * self.y - 1)[:, None]
        else:
            margin_matrix, upper_limits = -Z, max_margin * (self.y == 0)
        result = optimize.milp(
            -margin_matrix.sum(axis=0),
            constraints=optimize.LinearConstraint(sparse.csr_array(margin_matrix), 0, upper_limits),
            bounds=optimize.Bounds(*np.where(np.isfinite(bounds), 0, bounds).T),
        )
        # Any separating direction can be scaled until one row's margin is `max_margin`.
        return -result.fun > max_margin / 2 if result.success else None
