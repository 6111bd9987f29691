"""`fit`, `load` and `Model`: the command's table pipeline, including its preprocessing."""

import html
import json
import os
import stat
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import DataWarning, FitError, describe_unknown_option, format_diagnostic
from gradfit._tables import encode_path, is_dask, make_prediction_sources, make_sources

__all__ = ["Model", "fit", "load"]

_READER_OPTIONS = [
    name for name, (*_, is_reader_option) in _core.options.items() if is_reader_option
]


class Model:
    """A fitted model with its preprocessing, as returned by `fit` and `load`.

    The methods accept any table that `fit` accepts, and match its columns by name. Their keyword
    arguments are the reader options, such as ``decimal`` and ``missing``.
    """

    def __init__(self, model: _core.Model) -> None:
        self._model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._model,)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    @cached_property
    def info(self) -> dict[str, Any]:
        """The output of ``gradfit show --json``: status, columns, metrics and coefficients."""
        return dict(json.loads(self._model.format_summary_json()))

    @property
    def status(self) -> str:
        """The final status of the fit, such as ``"converged"``."""
        return self._model.report.status

    @property
    def coefficients(self) -> dict[str, Any]:
        """The coefficients by feature name, in the table's units.

        With more than two classes, the outer key is the class label.
        """
        return dict(self.info["coefficients"])

    @property
    def intercept(self) -> Any:
        """The intercept; with more than two classes, one for each class."""
        return self.info["intercept"]

    @property
    def statistics(self) -> dict[str, Any]:
        """The inference results of a fit with ``stats=True``: ``estimates``, deviance and AIC.

        If they are omitted, the key ``withheld`` gives the reason.
        """
        if "statistics" not in self.info:
            raise AttributeError("The model has no statistics; fit it with stats=True.")
        return dict(self.info["statistics"])

    @cached_property
    def labels(self) -> NDArray[Any]:
        """A classifier's class labels: booleans or numbers if all parse as such, else strings."""
        return parse_labels(self._model.labels)

    def predict(self, data: Any, **options: Any) -> NDArray[Any]:
        """Returns the predicted value or label of each row; a Dask array for a Dask frame."""
        if is_dask(data):
            return _map_partitions(
                self.predict, data, options, self.labels[:0] if len(self.labels) else np.empty(0)
            )
        values, classes, _ = self._predict_table(data, options)
        return self.labels[classes] if len(self.labels) else values

    def predict_proba(self, data: Any, **options: Any) -> NDArray[np.float64]:
        """Returns the class probabilities of each row, in the order of `labels`."""
        if self._model.get_option("loss") != "logistic":
            raise ValueError("Only the logistic loss gives probabilities; use predict.")
        if is_dask(data):
            return _map_partitions(
                self.predict_proba, data, options, np.empty((0, len(self.labels)))
            )
        return self._predict_table(data, options)[2].reshape(-1, len(self.labels))

    def score(self, data: Any, **options: Any) -> dict[str, Any]:
        """Returns a dict of metrics. ``target`` and ``weight`` default to the model's."""
        settings = _convert_options(options, [*_READER_OPTIONS, "target", "weight"])
        if is_dask(data):
            transport = _make_transport(data, self._model.get_option("ignore"))
            metrics, notes = _core.score_distributed_table(self._model, transport, settings)
        else:
            sources = make_sources(data, settings.get("sheet"))
            metrics, notes = _core.score_table(self._model, sources, settings)
        _emit_data_warnings(notes)
        return dict(json.loads(metrics))

    def summary(self, most: int | None = 30) -> str:
        """Returns the command's text summary, with at most ``most`` columns and coefficients."""
        return self._model.format_summary(sys.maxsize if most is None else most)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model to ``path`` atomically: a failure leaves an existing file unchanged."""
        self._model.save(encode_path(path))

    def to_sql(
        self, table: str = "data", keep: str | Iterable[str] = (), dialect: str | None = None
    ) -> str:
        """Returns an SQL query that selects the ``keep`` columns of ``table`` and a prediction.

        ``dialect`` is ``"sqlite"``, ``"duckdb"``, ``"postgresql"`` or ``"spark"``.
        """
        return self._model.to_sql(table, [keep] if isinstance(keep, str) else list(keep), dialect)

    def to_onnx(self) -> bytes:
        """Returns an ONNX model with one input for each column, and the preprocessing."""
        return self._model.to_onnx()

    def to_c(self, prefix: str = "gradfit") -> str:
        """Returns a C or C++ header that predicts one row. Its names start with ``prefix``."""
        return self._model.to_c(prefix)

    @cached_property
    def _predictor(self) -> _core.TablePredictor:
        return _core.TablePredictor(self._model)

    @cached_property
    def _margin_model(self) -> "Model":
        """The model whose predicted values are this model's margins."""
        return Model(self._model.make_margin_model())

    def _predict_table(
        self, data: Any, options: dict[str, Any]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint64], NDArray[np.float64]]:
        """Returns the predicted values, class indices and probabilities."""
        settings = _convert_options(options, _READER_OPTIONS)
        sources = make_prediction_sources(data, settings.get("sheet"))
        values, classes, probabilities, notes = self._predictor.predict(sources, settings)
        _emit_data_warnings(notes, depth=2)
        return values, classes, probabilities


def fit(
    data: Any,
    target: str | int | None = None,
    *,
    test: Any = None,
    report: str | os.PathLike[str] | None = None,
    plots: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Model:
    """Fits a model to a table, as the command ``gradfit fit`` does.

    Parameters
    ----------
    data : table
        A path, an open file, a directory of Parquet files, a pandas, Polars, PyArrow, DuckDB or
        Dask table, a dict of columns, a list of any of these, or a list of rows as dicts.
    target : str or int, optional
        The column to predict. By default, the last column.
    test : table, optional
        Held-out rows on which to compute the test metrics.
    report : path, optional
        The HTML report to write.
    plots : bool, default=False
        Store the data that `gradfit.plot` needs in the model.
    verbose : bool, default=False
        Print the loss of each iteration or epoch.
    **options
        The command's options as keywords, such as ``test_size=0.2`` or ``ignore="id"``.

    Returns
    -------
    Model

    Raises
    ------
    FitError
        If the fit diverges, stalls or has no finite optimum.

    Examples
    --------
    >>> import gradfit
    >>> table = {"area": [50, 70, 60, 80], "town": ["a", "a", "b", "b"], "rent": [5, 7, 8, 10]}
    >>> gradfit.fit(table, target="rent").predict([{"town": "b", "area": 70}]).round(6)
    array([9.])
    """
    settings = _convert_options({"target": target, **options}, _core.options)
    if test is not None and (is_dask(data) or is_dask(test)):
        raise ValueError(
            "With a Dask frame, pass `test_size` instead of `test`, or call the model's `score`."
        )
    if (
        report is not None
        and os.path.isfile(report)
        and not str(report).endswith((".html", ".htm"))
    ):
        raise ValueError(
            f"{report}: `report` would overwrite a file that is not HTML; use the extension .html"
        )
    plots = bool(plots or report)
    if is_dask(data):
        transport = _make_transport(data, settings.get("ignore"))
        model = transport.run_fit(
            lambda: _core.fit_distributed_table(transport, settings, plots, verbose),
            settings,
        )
    else:
        test_sources = [] if test is None else make_sources(test)
        sources = make_sources(data, settings.get("sheet"), settings)
        model = _core.fit_table(sources, settings, test_sources, plots, verbose)
    if report is not None:
        _core.write_report(model, encode_path(report))
    if model.report.status not in ("converged", "completed"):
        raise FitError(f"{model.report.status}: {format_diagnostic(model.report.diagnostic)}")
    _emit_data_warnings([format_diagnostic(note) for note in model.get_notes()])
    return Model(model)


def load(path: str | os.PathLike[str]) -> Model:
    """Loads a model file that the command, the C++ library or `Model.save` wrote."""
    # Raises Python's usual OSError for an unreadable file. A pipe is not opened twice, since its
    # writer would not wait for a second reader.
    if not stat.S_ISFIFO(os.stat(encode_path(path)).st_mode):
        open(encode_path(path), "rb").close()
    return Model(_core.load(encode_path(path)))


def attach_plot_data(model: Model, data: Any) -> _core.Model:
    """Returns the C++ model, with plot data computed from ``data`` unless that is None."""
    if data is None:
        return model._model
    return _core.compute_plot_data(model._model, make_sources(data))


def _make_transport(frame: Any, ignored_columns: list[str] | None) -> Any:
    return import_module("gradfit._distributed").make_table_transport(frame, ignored_columns or ())


def _map_partitions(
    method: Callable[..., Any], frame: Any, options: dict[str, Any], empty_result: NDArray[Any]
) -> NDArray[Any]:
    """Applies ``method`` lazily to each partition of ``frame``, and returns a Dask array."""
    import dask.array as da
    from dask.delayed import delayed

    from gradfit._distributed import get_partitions

    def predict_partition(partition: Any) -> Any:
        return method(partition, **options) if len(partition) else empty_result

    shape = (np.nan, *empty_result.shape[1:])
    chunks = [
        da.from_delayed(delayed(predict_partition)(partition), shape, meta=empty_result)
        for partition in get_partitions(frame)
    ]
    return cast(NDArray[Any], da.concatenate(chunks, allow_unknown_chunksizes=True))


def _convert_options(options: dict[str, Any], allowed_names: Collection[str]) -> dict[str, Any]:
    """Validates the names of ``options``, converts their values for `_core` and omits None."""
    settings: dict[str, Any] = {}
    for name, value in options.items():
        if name not in allowed_names:
            raise TypeError(describe_unknown_option(name, allowed_names))
        is_list, is_text, _ = _core.options[name]
        if value is None:
            continue
        if is_list and isinstance(value, Mapping):
            settings[name] = [f"{key}={item}" for key, item in value.items()]
        elif is_list:
            is_scalar = isinstance(value, str) or not isinstance(value, Iterable)
            settings[name] = [str(item) for item in ([value] if is_scalar else value)]
        else:
            scalar = value.item() if isinstance(value, np.generic) else value
            settings[name] = (
                scalar if isinstance(scalar, int | float) and not is_text else str(scalar)
            )
    return settings


def _emit_data_warnings(notes: list[str], depth: int = 1) -> None:
    """Emits each note. ``depth`` is the number of frames between this one and the user's."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=depth + 2)


def parse_labels(labels: list[str]) -> NDArray[Any]:
    """Converts ``labels`` to booleans or numbers if all parse as such, and else keeps strings."""
    if sorted(label.lower() for label in labels) == ["false", "true"]:
        return np.array([label.lower() == "true" for label in labels])
    try:
        numbers = [json.loads(label) for label in labels]
    except ValueError:
        return np.array(labels, dtype=object)
    are_numbers = all(type(number) in (int, float) for number in numbers)
    # Labels such as 1.1 and 1.10 must stay distinct.
    return (
        np.array(numbers)
        if are_numbers and len(set(numbers)) == len(labels)
        else np.array(labels, dtype=object)
    )
