"""Predictions and scores from a model's margins, locally or on the partitions of Dask data."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gradfit._devices import copy_to_host
from gradfit._estimators import inputs
from gradfit._estimators.base import LinearModel
from gradfit._estimators.inputs import FloatArray
from gradfit._tables import is_dask

_Method = TypeVar("_Method", bound=Callable[..., Any])


def map_over_partitions(method: _Method) -> _Method:
    """Decorates ``method`` to return a lazy Dask array if X is a Dask collection."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        x = _convert_dask_features(self, X)
        offsets = [
            x.align_floats(offset, "offset")
            for offset in (*args, *kwargs.values())
            if offset is not None
        ]
        return _call_lazily(self, method.__name__, x, *offsets)

    return cast(_Method, dispatch)


def _convert_dask_features(estimator: LinearModel, X: Any) -> Any:
    check_is_fitted(estimator)
    return inputs.convert_features(estimator, X, reset=False)


def _call_lazily(estimator: LinearModel, method: str, x: Any, *args: Any) -> Any:
    """Applies the estimator's ``method`` to each partition of ``x``, and returns a Dask array."""
    # The estimator may be modified or refitted before the array is computed.
    snapshot: Any = copy.copy(estimator)
    snapshot.coef_, snapshot.intercept_ = copy.copy(snapshot.coef_), copy.copy(snapshot.intercept_)
    # The feature names are already validated, and the partitions have none.
    vars(snapshot).pop("feature_names_in_", None)
    return inputs.import_dask_arrays().map_partitions(getattr(snapshot, method), x, *args)


def compute_r2(errors: FloatArray, variances: FloatArray) -> FloatArray:
    """Returns R² from mean squared errors. As in scikit-learn, a constant target scores 1 or 0."""
    return np.where(variances > 0, 1 - errors / np.where(variances > 0, variances, 1), errors == 0)


class Regressor(RegressorMixin, LinearModel):
    @map_over_partitions
    def predict(self, X: Any) -> FloatArray:
        """Return the prediction for each row, with one column per target if ``coef_`` is 2-D."""
        margins = self._compute_margins(X)
        is_single_output = np.ndim(self.coef_) == 1 or (
            margins.shape[1] == 1 and not self.__sklearn_tags__().target_tags.multi_output
        )
        return margins[:, 0] if is_single_output else margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the fraction of the target's variance that the model explains."""
        if not is_dask(X):
            return float(super().score(X, copy_to_host(y), copy_to_host(sample_weight)))
        x = _convert_dask_features(self, X)
        y, weights = (
            inputs.convert_targets(self, y, x, multi_output=True),
            inputs.convert_weights(sample_weight, x),
        )
        errors = inputs.import_dask_arrays().compute_mse_and_variance(
            x, y, _call_lazily(self, "predict", x), weights
        )
        return float(compute_r2(*errors).mean())


class Classifier(ClassifierMixin, LinearModel):
    classes_: NDArray[Any]

    @map_over_partitions
    def decision_function(self, X: Any) -> FloatArray:
        """Return each row's margin for ``classes_[1]``, or for every class if more than two."""
        margins = self._compute_margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _is_positive(self, margins: FloatArray) -> NDArray[np.bool_]:
        return margins > 0

    @map_over_partitions
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted class of each row."""
        margins = self.decision_function(X)
        class_indices = (
            self._is_positive(margins).view(np.uint8)
            if margins.ndim == 1
            else margins.argmax(axis=1)
        )
        labels: NDArray[Any] = np.asarray(self.classes_).take(class_indices)
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the weighted fraction of rows whose class is predicted correctly."""
        if not is_dask(X):
            return float(super().score(X, copy_to_host(y), copy_to_host(sample_weight)))
        x = _convert_dask_features(self, X)
        is_correct = x.align_array(y, "y") == _call_lazily(self, "predict", x)
        weights = inputs.convert_weights(sample_weight, x)
        accuracy = inputs.import_dask_arrays().compute_mean(is_correct, weights)
        return float(x.compute_if_unchanged([accuracy], (is_correct, weights))[0])

    def _encode_labels(self, y: Any, x: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Returns the validated labels, the class index of each row, and the sorted classes."""
        y, classes = inputs.convert_labels(self, y, x)
        self._check_class_count(classes)
        if is_dask(y):
            return y, inputs.import_dask_arrays().find_class_indices(y, classes), classes
        if len(classes) == 2:
            return y, copy_to_host(y == classes.item(1)), classes
        return y, np.searchsorted(classes, y), classes

    def _check_class_count(self, classes: NDArray[Any]) -> None:
        if len(classes) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, but the data "
                f"contains only one class: {classes[0]!r}"
            )


class LogisticModel(Classifier):
    """A classifier with one logistic margin for two classes, and softmax for more."""

    @map_over_partitions
    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities of each row, in the order of ``classes_``."""
        margins = self.decision_function(X)
        if margins.ndim == 2:
            return np.asarray(special.softmax(margins, axis=1))
        class_margins = stack_binary_margins(margins)
        return np.asarray(special.expit(class_margins, out=class_margins))

    @map_over_partitions
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithm of ``predict_proba``, accurate even where that underflows to 0."""
        margins = self.decision_function(X)
        if margins.ndim == 2:
            return np.asarray(special.log_softmax(margins, axis=1))
        return np.asarray(special.log_expit(stack_binary_margins(margins)))


def stack_binary_margins(margins: FloatArray) -> FloatArray:
    """Returns the margins of the negative and the positive class as two columns."""
    return np.column_stack([-margins, margins])
