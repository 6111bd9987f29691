"""The base class and helpers of the estimators that select a penalty by cross-validation."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from gradfit import _core
from gradfit._devices import copy_to_host
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.base import LinearModel
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import check_parameters
from gradfit._matrices import make_matrix_view

Split = tuple[NDArray[np.int64], NDArray[np.int64]]


class CrossValidatedModel(LinearModel):
    # The splitter, not the estimator, determines whether `groups` is requested.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"groups": UNUSED}

    def get_metadata_routing(self) -> Any:
        """Routes ``groups`` to the splitter."""
        fit_to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=fit_to_split)

    def _reject_dask(self, X: Any) -> None:
        inputs.reject_dask(
            X,
            f"{type(self).__name__} does not support this on a cluster. To cross-validate "
            "Dask data, use gradfit.fit(frame, l2='cv')",
        )

    def _prepare_cv_features(self, X: Any) -> tuple[Any, _core.Matrix]:
        """Returns ``X`` as an array that supports row indexing, and its `_core.Matrix` view."""
        check_parameters(self, self._constraints)
        self._reject_dask(X)
        X = inputs.validate_features(self, X, reset=True)
        return X, make_matrix_view(X)

    def _make_splits(
        self, X: Any, y: Any, groups: Any, default_fold_count: int | None = None
    ) -> list[Split]:
        """Returns the folds of scikit-learn's splitter, so that both select the same penalty."""
        splitter = check_cv(
            default_fold_count if self.cv is None else self.cv, y, classifier=is_classifier(self)
        )
        row_count = X.shape[0]
        return [
            (_convert_row_indices(train, row_count), _convert_row_indices(test, row_count))
            for train, test in splitter.split(
                X, y, *([] if groups is None else [copy_to_host(groups)])
            )
        ]

    def _make_estimator_with_coefficients(self, parameters: FloatArray) -> Any:
        """Returns a new estimator with only ``coef_`` and ``intercept_`` set, for a scorer.

        Each row of ``parameters`` has its intercept last.
        """
        estimator = type(self)()
        estimator.coef_, estimator.intercept_ = parameters[..., :-1], parameters[..., -1]
        return estimator


def _convert_row_indices(selection: Any, row_count: int) -> NDArray[np.int64]:
    """Converts a boolean mask or indices, which may be negative, to non-negative row indices."""
    selection = np.asarray(selection)
    if selection.dtype == np.bool_ or (selection.size and selection.min() < 0):
        selection = np.arange(row_count)[selection]
    return np.ascontiguousarray(selection, dtype=np.int64)


def make_plan(
    paths: Iterable[dict[str, FloatArray]],
    splits: Sequence[Split],
    *,
    is_on_sum: bool = False,
    keeps_fits: bool = False,
) -> _core.CrossValidationPlan:
    """Builds the cross-validation plan.

    Each path has arrays of ``l1`` and ``l2`` penalties, in descending order. ``is_on_sum`` applies
    them to the summed loss instead of the mean. ``keeps_fits`` stores the parameters of every fit.
    """
    plan = _core.CrossValidationPlan()
    plan.is_on_sum, plan.keeps_fits = is_on_sum, keeps_fits
    for path in paths:
        plan.add_path(list(zip(path["l1"].tolist(), path["l2"].tolist(), strict=True)))
    for train, test in splits:
        plan.add_fold(train, test)
    return plan


def get_results(model: _core.Model) -> _core.CrossValidation:
    """Returns the cross-validation results of ``model``, and warns if any fit did not converge."""
    results = model.cross_validation
    assert results is not None
    if results.unfinished:
        diagnostics.warn_convergence(
            f"{results.unfinished} of the cross-validation fits did not converge; "
            "raise max_iter, or remove the smallest penalties."
        )
    return results


def apply_scorer(estimator: Any, scorer: Any, X: Any, y: Any, weights: FloatArray | None) -> float:
    return float(scorer(estimator, X, y, **({} if weights is None else {"sample_weight": weights})))
