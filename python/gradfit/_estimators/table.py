"""`gradfit.fit` as scikit-learn estimators, for tables with raw columns."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gradfit import _core
from gradfit._errors import describe_unknown_option
from gradfit._estimators import conversion, inputs
from gradfit._estimators.export import ExportMixin
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.table_inputs import convert_to_arrow, make_unique_name
from gradfit._matrices import make_matrix_view
from gradfit._model import Model, fit

# `y` replaces `target`, `classes_` defines the positive class, and the others apply only to files.
_EXCLUDED_OPTIONS = ("target", "event", "keep", "separator", "header", "encoding", "sheet")
_PARAMETER_NAMES = [name for name in _core.options if name not in _EXCLUDED_OPTIONS]
# The model does not store these.
_PREDICTION_OPTIONS = ("decimal", "date_order", "memory", "threads")
_CLASSIFICATION_LOSSES = ("logistic", "hinge", "perceptron", "squared-hinge", "modified-huber")

_SHARED_DOC = """X may have text, dates and missing values. It is a pandas, Polars, PyArrow or
    DuckDB table, a dict of columns, a list of rows as dicts, or a 2-D array, whose columns are
    named x0, x1, …. Predictions match columns by name, or by position if either X is an array.

    Parameters
    ----------
    **options
        The options of `gradfit.fit`, such as ``l2="cv"`` or ``ignore="id"``, except ``target``,
        ``event`` and those of file formats. Each is None by default, which selects gradfit's
        default. ``weight``, ``offset``, ``exposure``, ``group`` and ``split_by`` name columns of X.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its ``summary()``, ``coefficients`` and ``statistics``.
    n_features_in_ : int
        Number of columns of X, including unused ones.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if all are strings.
    n_iter_ : int
        Number of iterations run."""


class _TableEstimator(ExportMixin, BaseEstimator):
    """The base class of the estimators whose parameters are the rows of the option table."""

    _default_loss: ClassVar[str]
    loss: str | None
    weight: str | None

    def __init__(self, **options: Any) -> None:
        for name in options:
            if name not in _PARAMETER_NAMES:
                raise TypeError(describe_unknown_option(name, _PARAMETER_NAMES))
        for name in _PARAMETER_NAMES:
            setattr(self, name, options.get(name))

    # scikit-learn reads the parameters of an estimator from this signature.
    vars(__init__)["__signature__"] = inspect.Signature(
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in _PARAMETER_NAMES
        ]
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the table ``X`` and the targets ``y``, which are matched by position."""
        options = {name: getattr(self, name) for name in _PARAMETER_NAMES}
        options["loss"] = self._resolve_loss()
        if sample_weight is not None and self.weight is not None:
            raise ValueError("Both sample_weight and the parameter weight are set; omit one.")
        table, original_names = convert_to_arrow(X)
        if table.num_columns == 0:
            raise ValueError("X has no columns; a minimum of 1 is required.")
        column_names = table.column_names
        # The validation functions need only the number of rows.
        rows = make_matrix_view(np.empty((table.num_rows, 0)))
        weights = inputs.convert_weights(sample_weight, rows)
        y_name = getattr(y, "name", None)
        if isinstance(options["formula"], str):
            options["formula"] = _remove_response(options["formula"], column_names)
        options["target"] = make_unique_name(y_name if isinstance(y_name, str) else "", table)
        self.model_ = self._fit_model(table, y, rows, weights, options)

        self._column_names: list[str] = column_names
        self._has_column_names = original_names is not None
        self.n_features_in_ = len(column_names)
        self.__dict__.pop("feature_names_in_", None)
        if original_names is not None and all(isinstance(name, str) for name in original_names):
            self.feature_names_in_ = np.array(original_names, dtype=object)
        self.n_iter_ = self.model_._model.report.iterations
        return self

    def _fit_model(
        self, table: Any, y: Any, rows: _core.Matrix, weights: Any, options: dict[str, Any]
    ) -> Model:
        """Validates ``y`` and fits the model."""
        raise NotImplementedError

    def _resolve_loss(self) -> str:
        """Returns the loss. It is never left to `gradfit.fit`, which infers it from the target."""
        loss = self._default_loss if self.loss is None else self.loss
        if isinstance(self, ClassifierMixin) and loss not in _CLASSIFICATION_LOSSES:
            raise ValueError(
                f"The 'loss' parameter of {type(self).__name__} must be one of "
                f"{', '.join(_CLASSIFICATION_LOSSES)}, got {loss!r}; for a continuous target, use "
                "TableRegressor."
            )
        if isinstance(self, RegressorMixin) and loss in _CLASSIFICATION_LOSSES:
            raise ValueError(f"loss={loss!r} fits classes; use TableClassifier or another loss.")
        return loss

    def _predict_table(
        self, X: Any, *, returns_margins: bool = False
    ) -> tuple[FloatArray, NDArray[np.uint64], FloatArray]:
        """Returns the predicted values, class indices and probabilities of the rows of ``X``."""
        check_is_fitted(self)
        table, original_names = convert_to_arrow(X)
        if original_names is None or not self._has_column_names:
            if table.num_columns != self.n_features_in_:
                raise ValueError(
                    f"X has {table.num_columns} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table = table.rename_columns(self._column_names)
        model = self.model_._margin_model if returns_margins else self.model_
        return model._predict_table(
            table, {name: getattr(self, name) for name in _PREDICTION_OPTIONS}
        )

    def _convert_for_export(self, target: int | None = None) -> conversion.ConvertedModel:
        check_is_fitted(self)
        if target is not None:
            conversion.check_target(self, target, 1)
        has_string_labels = conversion.has_string_labels(getattr(self, "classes_", ()))
        return conversion.ConvertedModel(self.model_._model, has_string_labels=has_string_labels)

    def __getstate__(self) -> dict[str, Any]:
        """Stores the model as text, so that skops needs to trust no other type."""
        state = dict(super().__getstate__())
        if "model_" in state:
            state["_model_json"] = state.pop("model_")._model.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_model_json" in state:
            state["model_"] = Model(_core.parse_model(state.pop("_model_json")))
        super().__setstate__(state)


def _remove_response(formula: str, column_names: list[str]) -> str:
    """Replaces a name left of the ``~`` with spaces, so that errors keep their positions."""
    response, tilde, terms = formula.partition("~")
    name = response.strip()
    if tilde and (name.strip("`") in column_names or not re.fullmatch(r"[\w.]*|`[^`]*`", name)):
        raise ValueError(
            f"The response of a table estimator is y, but the formula has {name!r}; start it with "
            "~. Remove the target from X, and transform it with TransformedTargetRegressor."
        )
    return " " * len(response) + tilde + terms


def _fit_columns(table: Any, targets: Any, weights: Any, options: dict[str, Any]) -> Model:
    """Fits ``table`` after appending the columns of the ``targets`` and any ``weights``."""
    table = table.append_column(options["target"], pyarrow.array(targets))
    if weights is not None:
        options = options | {"weight": make_unique_name("sample_weight", table)}
        table = table.append_column(options["weight"], pyarrow.array(weights))
    return fit(table, **options)


class TableRegressor(RegressorMixin, _TableEstimator):
    __doc__ = f"""Regression on raw columns by `gradfit.fit`, with a default of squared loss.

    {_SHARED_DOC}

    Examples
    --------
    >>> from gradfit import TableRegressor
    >>> X = {{"area": [50, 70, 60, 80], "town": ["a", "a", "b", "b"]}}
    >>> TableRegressor().fit(X, [5, 7, 8, 10]).predict([{{"town": "b", "area": 70}}]).round(6)
    array([9.])
    """

    _default_loss = "squared"

    def _fit_model(
        self, table: Any, y: Any, rows: _core.Matrix, weights: Any, options: dict[str, Any]
    ) -> Model:
        targets = inputs.convert_targets(self, y, rows)
        return _fit_columns(table, inputs.convert_vector(targets, "y", rows.rows), weights, options)

    def predict(self, X: Any) -> FloatArray:
        """Return the prediction for each row."""
        return self._predict_table(X)[0]


def _has_probabilities(estimator: "TableClassifier") -> bool:
    if estimator.loss not in (None, "logistic"):
        raise AttributeError(f"probability estimates are not available for loss={estimator.loss!r}")
    return True


class TableClassifier(ClassifierMixin, _TableEstimator):
    __doc__ = f"""Classification on raw columns by `gradfit.fit`, with a default of logistic loss.

    {_SHARED_DOC}
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the training rows. ``class_weight`` may be a dict with these keys.

    Examples
    --------
    >>> from gradfit import TableClassifier
    >>> X = {{"age": [25, None, 60, 70], "plan": ["basic", "basic", "plus", "plus"]}}
    >>> TableClassifier().fit(X, ["yes", "yes", "no", "no"]).predict({{"age": 65, "plan": "plus"}})
    array(['no'], dtype='<U3')
    """

    _default_loss = "logistic"

    def _fit_model(
        self, table: Any, y: Any, rows: _core.Matrix, weights: Any, options: dict[str, Any]
    ) -> Model:
        y, classes = inputs.convert_labels(self, y, rows)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.item(0)!r}; add rows of another.")
        class_indices = np.searchsorted(classes, y)
        if isinstance(options["class_weight"], Mapping):
            if self.weight is not None:
                raise ValueError("With a dict as class_weight, pass sample_weight, not weight.")
            class_weight = dict(options.pop("class_weight"))
            weights = inputs.apply_class_weights(class_weight, classes, y, class_indices, weights)
        # The reader would merge labels such as "a" and "A", and drop "NA". It keeps these
        # placeholders, which sort as `classes` does.
        width = len(str(len(classes)))
        placeholders = [f"classes_[{index:0{width}}]" for index in range(len(classes))]
        targets = pyarrow.DictionaryArray.from_arrays(class_indices, placeholders)
        model = _fit_columns(table, targets, weights, options)._model
        # A class is absent if `missing_rows="drop"` removed all its rows.
        self.classes_: NDArray[Any] = classes[np.isin(placeholders, model.labels)]
        return Model(model.replace_labels(conversion.format_labels(self.classes_)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted class of each row."""
        class_indices = self._predict_table(X)[1]
        return np.asarray(self.classes_[class_indices])

    def decision_function(self, X: Any) -> FloatArray:
        """Return each row's margin for ``classes_[1]``, or for every class if more than two."""
        margins = self._predict_table(X, returns_margins=True)[0]
        return margins if len(self.classes_) == 2 else margins.reshape(-1, len(self.classes_))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities of each row, in the order of ``classes_``."""
        return self._predict_table(X)[2].reshape(-1, len(self.classes_))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithm of ``predict_proba``, accurate even where that underflows to 0."""
        margins = self.decision_function(X)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros_like(margins), margins])
        return np.asarray(special.log_softmax(margins, axis=1))
