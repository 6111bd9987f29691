"""Converts the current attributes of a linear estimator to a library model, for the exports."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from gradfit import _core

# The lowest bit of the parameters is scaled by this factor to break a tie. The result is not lost
# in a sum of up to 2²¹ times that bit, and changes a probability by less than 1e-10.
_TIE_BREAK_FACTOR = 2.0**-32
_SIGNIFICAND_BITS = 53


@dataclass
class ConvertedModel:
    """A library model that predicts as an estimator does, and the options of its ONNX export."""

    model: _core.Model
    has_matrix_input: bool | None = None
    scores: _core.OnnxScores = _core.OnnxScores.automatic
    has_string_labels: bool = False

    def to_onnx(self) -> bytes:
        return self.model.to_onnx(self.has_matrix_input, self.scores, self.has_string_labels)


def format_labels(classes: Any) -> list[str]:
    """Returns the text of each of ``classes``, spelled as in a model that `gradfit.fit` returns."""

    def format_label(label: Any) -> str:
        if isinstance(label, bool | np.bool_):
            return str(label).lower()
        return _core.format_number(label) if isinstance(label, float) else str(label)

    return [format_label(label) for label in np.asarray(classes).tolist()]


def has_string_labels(classes: Any) -> bool:
    return any(isinstance(label, str) for label in classes)


def _list_intercept_remainders(
    estimator: Any, intercepts: NDArray[np.float64]
) -> list[float | None]:
    """Returns the low-order part of each intercept, or None if it has none or was modified."""
    if estimator._remainders is None:
        return [None] * len(intercepts)
    values = estimator._remainders.look_up(intercepts).tolist()
    return [None if np.isnan(value) else value for value in values]


def convert_linear_estimator(estimator: Any, target: int | None) -> ConvertedModel:
    """Converts a fitted `LinearModel`. ``target`` selects one row of a regressor's ``coef_``."""
    coefficients, intercepts = estimator._get_coefficients()
    if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
        raise ValueError("coef_ or intercept_ has a value that is not finite; correct it or refit.")
    remainders = _list_intercept_remainders(estimator, intercepts)
    fitted_models = vars(estimator).get("_models") or [None]
    fitted_model = fitted_models[0]
    if target is not None:
        check_target(estimator, target, len(intercepts))
        rows = slice(target, target + 1)
        coefficients, intercepts, remainders = (
            coefficients[rows],
            intercepts[rows],
            remainders[rows],
        )
        fitted_model = fitted_models[min(target, len(fitted_models) - 1)]
    options: dict[str, Any] = {"loss": "squared"}
    if fitted_model is not None:
        options = {name: fitted_model.get_option(name) for name in _core.options}

    classes, scores = [], _core.OnnxScores.automatic
    if is_classifier(estimator):
        classes = estimator.classes_
        _check_classes(estimator, len(intercepts))
        options["loss"], scores = _choose_classification_loss(estimator, len(intercepts))
        if len(intercepts) == 1 and not estimator._is_positive(np.zeros(1))[0]:
            intercepts -= _compute_tie_break(np.append(coefficients, intercepts))
    elif fitted_model is None and hasattr(estimator, "_make_objective_options"):
        options = estimator._make_objective_options()

    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and options.get("offset") in list(names):
        raise ValueError(
            "The model has an offset and a feature named 'offset', which an export cannot "
            "distinguish; rename the feature in feature_names_in_."
        )
    model = _core.make_linear_model(
        make_default_names(coefficients.shape[1]) if names is None else list(map(str, names)),
        format_labels(classes),
        np.ascontiguousarray(coefficients).ravel(),
        intercepts.tolist(),
        remainders,
        options,
        None if fitted_model is None else fitted_model.report,
    )
    return ConvertedModel(model, names is None, scores, has_string_labels(classes))


def make_default_names(column_count: int) -> list[str]:
    """Returns scikit-learn's names for the columns of an array."""
    return [f"x{index}" for index in range(column_count)]


def check_target(estimator: Any, target: object, target_count: int) -> None:
    """Raises ValueError unless ``target`` is the index of one of a regressor's targets."""
    if is_classifier(estimator):
        raise ValueError("`target` selects a target of a regressor; omit it for a classifier.")
    if not (isinstance(target, Integral) and 0 <= int(target) < target_count):
        raise ValueError(f"`target` must be an index from 0 to {target_count - 1}, got {target!r}.")


def _check_classes(estimator: Any, equation_count: int) -> None:
    """Raises ValueError unless each row's prediction is one of ``classes_``."""
    if getattr(estimator, "_is_multilabel", False):
        raise ValueError(
            f"This {type(estimator).__name__} is multilabel, but an export predicts one class for "
            "each row; fit and export one estimator for each label."
        )
    class_count = len(estimator.classes_)
    if equation_count != (1 if class_count == 2 else class_count):
        raise ValueError(
            f"coef_ has {equation_count} rows for {class_count} classes, but an export needs one "
            "row for two classes, and otherwise one for each class."
        )


def _choose_classification_loss(
    estimator: Any, equation_count: int
) -> tuple[str, _core.OnnxScores]:
    """Returns the library's loss and the ONNX scores that reproduce ``predict_proba``.

    The loss is logistic only if the library's probabilities equal the estimator's.
    """
    scores = _core.OnnxScores
    if not hasattr(estimator, "predict_proba"):
        return "hinge", scores.automatic
    loss = getattr(estimator, "loss", None)
    if loss == "modified_huber":
        return "modified-huber", scores.modified_huber
    if loss == "log_loss" and equation_count > 1:
        return "hinge", scores.one_vs_rest
    return "logistic", scores.automatic


def _compute_tie_break(parameters: NDArray[np.float64]) -> float:
    """Returns the decrement of the intercept that assigns a margin of 0 to the first class.

    The library assigns it to the second. Ties are frequent only if ``parameters`` have few bits,
    as a perceptron's integers do. Otherwise the result is too small to change a nonzero intercept.
    """
    significands, exponents = np.frexp(parameters[parameters != 0])
    integers = np.ldexp(significands, _SIGNIFICAND_BITS).astype(np.int64)
    lowest_bits = np.ldexp((integers & -integers).astype(float), exponents - _SIGNIFICAND_BITS)
    return _TIE_BREAK_FACTOR * float(lowest_bits.min(initial=1))
