"""Export of a fitted estimator as SQL, C, ONNX or a gradfit model."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gradfit import _core
from gradfit._estimators import skl2onnx_registration
from gradfit._estimators.conversion import ConvertedModel, convert_linear_estimator
from gradfit._model import Model


class ExportMixin:
    """The export methods of an estimator. They use its current ``coef_`` and ``intercept_``.

    The columns are named by ``feature_names_in_``, or else x0, x1, …. For a regressor with several
    targets, ``target`` is the index of the one to export.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        skl2onnx_registration.register_estimator_class(cls)

    def to_sql(
        self,
        table: str = "data",
        keep: str | Iterable[str] = (),
        dialect: str | None = None,
        *,
        target: int | None = None,
    ) -> str:
        """Return an SQL query that selects the ``keep`` columns of ``table`` and a prediction."""
        return Model(self._convert_single_target(target)).to_sql(table, keep, dialect)

    def to_c(self, prefix: str = "gradfit", *, target: int | None = None) -> str:
        """Return a C or C++ header that predicts one row. Its names start with ``prefix``."""
        return Model(self._convert_single_target(target)).to_c(prefix)

    def to_onnx(self, *, target: int | None = None) -> bytes:
        """Return an ONNX model with one input for each named column, or else the matrix ``X``."""
        return self._convert_for_export(target).to_onnx()

    def to_model(self, *, target: int | None = None) -> Model:
        """Return the equivalent `gradfit.Model`, whose ``save`` writes a model file."""
        model = self._convert_single_target(target)
        if len(model.labels) > 2 and model.get_option("loss") != "logistic":
            raise ValueError(
                f"This {type(self).__name__} has {len(model.labels)} one-vs-rest classes, but a "
                "gradfit model has softmax classes; use to_onnx, to_sql, to_c or pickle, or fit "
                "LogisticRegression."
            )
        return Model(model)

    def _convert_for_export(self, target: int | None = None) -> ConvertedModel:
        check_is_fitted(self)
        return convert_linear_estimator(self, target)

    def _convert_single_target(self, target: int | None) -> _core.Model:
        model = self._convert_for_export(target).model
        if not is_classifier(self) and (target_count := len(model.intercepts)) > 1:
            raise ValueError(
                f"This {type(self).__name__} has {target_count} targets, and this format has one; "
                f"pass `target` as an index from 0 to {target_count - 1}, or use to_onnx."
            )
        return model


def to_onnx(model: ExportMixin | Model) -> bytes:
    """Returns the ONNX model of a fitted gradfit estimator or of a `Model`."""
    if not isinstance(model, ExportMixin | Model):
        raise TypeError(
            f"{type(model).__name__} is not a gradfit estimator or Model; for a Pipeline or "
            "another meta-estimator, use skl2onnx.to_onnx."
        )
    return model.to_onnx()
