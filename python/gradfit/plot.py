"""Draws the plots of the HTML report on Matplotlib axes.

Each function takes a fitted estimator with its ``X`` and ``y``, a `Model` with a table as ``X``, or
a `Minimum`, and returns the axes. A `Model` that was fitted with ``plots=True`` needs no table.

>>> from gradfit import GDRegressor, plot
>>> X, y = [[0], [1], [2]], [4, 7, 11]
>>> plot.path(GDRegressor(0.1).fit(X, y), X, y).get_title()
'The optimization path'
"""

import math
import textwrap
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._minimize import Minimum
from gradfit._model import Model, attach_plot_data

try:
    from matplotlib import pyplot, ticker
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("gradfit.plot needs Matplotlib: pip install matplotlib") from error

__all__ = ["boundary", "draw", "draw_term", "draw_terms", "fit", "loss", "path"]

_REQUIREMENTS = {
    "loss": "a newly fitted model, not one that was saved or pickled",
    "path": "a newly fitted GDRegressor, GDClassifier, gradfit.fit or minimize result in which "
    "at least two parameters changed",
    "fit": "a model of one numeric column, without an offset",
    "boundary": "a classifier of two features, without transforms or interactions",
    "effects": "a model of several features, without polynomials, splines or interactions",
    "predicted": "a regression",
    "residuals": "a regression",
    "roc": "a classifier",
    "calibration": "the logistic loss",
    "validation": "a penalty selected by cross-validation",
    "shrinkage": "a gradfit.fit that cross-validated with plots=True",
    "term": "a Model that was fitted on a table, with a term that is not absorbed",
}


def loss(model: Any, **options: Any) -> Axes:
    """Plots the loss at each step. To compare runs, pass the same ``ax`` and a ``label`` each."""
    return draw("loss", model, **options)


def path(model: Any, X: Any = None, y: Any = None, **options: Any) -> Axes:
    """Plots the optimization path over the contours of the loss."""
    return draw("path", model, X, y, **options)


def fit(model: Any, X: Any = None, y: Any = None, **options: Any) -> Axes:
    """Plots the data of a single feature, with the fitted line or probabilities."""
    return draw("fit", model, X, y, **options)


def boundary(model: Any, X: Any = None, y: Any = None, **options: Any) -> Axes:
    """Plots the classes over two features, with the decision boundary."""
    return draw("boundary", model, X, y, **options)


def draw_term(name: str, model: Model, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plots the effect of the column or term ``name``, with its 95% confidence band.

    ``X`` is the training table. A column in an interaction gets the plot of that interaction.
    """
    plots = _make_plots("term", model, X)
    matches = [plot for plot in plots if name in plot.keys]
    if not matches:
        valid_names = dict.fromkeys(key for plot in plots for key in plot.keys)
        raise ValueError(
            f"There is no term plot of {name!r}. Valid names: {', '.join(valid_names)}."
        )
    return _draw_plot(min(matches, key=lambda plot: plot.keys.index(name)), ax)


def draw_terms(model: Model, X: Any = None) -> list[Axes]:
    """Plots the effects of all terms in a grid on a new figure. ``X`` is the training table."""
    plots = _make_plots("term", model, X)
    column_count = min(3, len(plots))
    row_count = math.ceil(len(plots) / column_count)
    figure = pyplot.figure(figsize=(5 * column_count, 4 * row_count), layout="constrained")
    return [
        _draw_plot(plot, figure.add_subplot(row_count, column_count, index + 1))
        for index, plot in enumerate(plots)
    ]


def draw(
    name: str,
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws the report's plot ``name``, such as ``effects``, ``roc`` or ``validation``.

    ``sample_weight`` applies to an estimator's ``X`` and ``y``. ``label`` names the curve in the
    legend. ``ax`` is the axes to draw on; by default, a new figure is created.
    """
    if name not in _REQUIREMENTS:
        raise ValueError(f"There is no plot {name!r}. Valid names: {', '.join(_REQUIREMENTS)}.")
    return _draw_plot(_make_plots(name, model, X, y, sample_weight)[0], ax, label)


def _make_plots(
    name: str, model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> list[_core.Plot]:
    """Returns the plots of ``model`` that have this ``name``. Raises ValueError if none has."""
    if isinstance(model, Minimum):
        plots = model._make_plots()
    else:
        core_model = (
            attach_plot_data(model, X)
            if isinstance(model, Model)
            else _attach_estimator_plot_data(model, X, y, sample_weight)
        )
        if name not in ("loss", "validation") and not core_model.has_plot_data:
            raise ValueError(f"The {name} plot needs the data too; pass it after the model.")
        plots = core_model.make_plots()
    plots = [plot for plot in plots if plot.name == name]
    if not plots:
        raise ValueError(f"The {name} plot needs {_REQUIREMENTS[name]}.")
    return plots


def _attach_estimator_plot_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> _core.Model:
    """Returns the estimator's C++ model, with plot data for ``X`` and ``y`` unless X is None."""
    from sklearn.utils.validation import check_is_fitted

    from gradfit._estimators import inputs

    check_is_fitted(estimator)
    if len(vars(estimator).get("_models", ())) != 1:
        raise ValueError(
            "The plots need a gradfit estimator with a single fitted model. For a pipeline, pass "
            "the last step and its input; for more than two classes, use "
            "LogisticRegression or GDClassifier."
        )
    core_model: _core.Model = estimator._models[0]
    if X is None:
        return core_model
    x = inputs.convert_features(estimator, X, reset=False)
    classes = getattr(estimator, "classes_", np.empty(0))
    if len(classes):
        labels, present_classes = inputs.convert_labels(estimator, y, x)
        if not np.isin(present_classes, classes).all():
            raise ValueError(f"y has labels that are not among the model's, {classes}.")
        y = np.searchsorted(classes, labels)
    targets = np.ascontiguousarray(inputs.convert_targets(estimator, y, x))
    names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(x.columns)])
    weights = inputs.convert_weights(sample_weight, x)
    coefficient_rows = [np.ascontiguousarray(row) for row in estimator._get_coefficients()[0]]
    return core_model.with_plot_data(
        coefficient_rows, x, targets, weights, list(map(str, names)), list(map(str, classes))
    )


def _escape_mathtext(text: str) -> str:
    """Escapes dollar signs, which Matplotlib would interpret as mathtext delimiters."""
    return text.replace("$", r"\$")


def _draw_plot(plot: _core.Plot, ax: Axes | None, label: str | None = None) -> Axes:
    """Draws ``plot`` on ``ax`` or a new figure, and keeps existing curves and legend entries."""
    axes = ax if ax is not None else pyplot.subplots(layout="constrained")[1]
    is_overlay = axes.has_data()
    previous_legend = axes.get_legend()
    legend_entries = (
        []
        if previous_legend is None
        else [
            (handle, text.get_text())
            for handle, text in zip(
                previous_legend.legend_handles, previous_legend.texts, strict=True
            )
        ]
    )
    limits = [axes.get_xlim(), axes.get_ylim()]
    for series in plot.series:
        is_curve = series.kind in (_core.SeriesKind.line, _core.SeriesKind.path)
        # A term's curve must keep the colour of its band.
        has_new_colour = is_overlay and is_curve and plot.name != "term"
        artist = _draw_series(
            series, axes, f"C{len(axes.lines)}" if has_new_colour else series.colour
        )
        name = series.label
        if label is not None and is_curve:
            name = f"{label}, {name}" if name and len(plot.series) > 1 else label
        legend_entries += [(artist, _escape_mathtext(name))] if name else []
    axes.set_title(_escape_mathtext(plot.title))
    for axis_name, axis, matplotlib_axis, previous_limits in zip(
        "xy", (plot.x, plot.y), (axes.xaxis, axes.yaxis), limits, strict=True
    ):
        limit_values = [axis.low, axis.high, *(previous_limits if is_overlay else ())]
        is_logarithmic = axis.is_logarithmic and min(limit_values) > 0
        axes.set(**{f"{axis_name}scale": "log" if is_logarithmic else "linear"})
        axes.set(
            **{
                f"{axis_name}label": _escape_mathtext(axis.label),
                f"{axis_name}lim": (min(limit_values), max(limit_values)),
            }
        )
        if axis.is_date:
            matplotlib_axis.axis_date()
        elif axis.names:
            matplotlib_axis.set_ticks(
                range(len(axis.names)), [_escape_mathtext(name) for name in axis.names]
            )
        elif axis.is_whole and not is_logarithmic:
            matplotlib_axis.set_major_locator(
                ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10])
            )
    if legend_entries:
        axes.legend(*zip(*legend_entries, strict=True))
    if plot.band_note:
        note = textwrap.fill(plot.band_note, 70)
        axes.annotate(
            note, (0.5, -0.5), xycoords=axes.xaxis.label, ha="center", va="top", fontsize="small"
        )
    return axes


def _draw_series(series: _core.Series, axes: Axes, colour: str) -> Any:
    """Draws ``series`` and returns its artist, for the legend."""
    x, y, kind = series.x, series.y, _core.SeriesKind
    style: dict[str, Any] = {"color": colour}
    match series.kind:
        case kind.region:
            return axes.fill(x, y, alpha=0.1, linewidth=0, **style)
        case kind.band:
            return axes.fill(x, y, alpha=0.2, linewidth=0, **style)
        case kind.rug:
            return axes.scatter(x, y, 150, marker="|", linewidths=0.8, **style)
        case kind.points:
            marker = "o^s"[series.shape % 3]
            return axes.scatter(x, y, 16, marker=marker, alpha=0.7, linewidths=0, **style)
        case kind.bars:
            return axes.barh(y, x, 0.7, **style)
        case kind.guide:
            style |= {"linestyle": "--", "linewidth": 1}
        case kind.contour:
            style |= {"linewidth": 0.8}
        case kind.path:
            axes.plot(x[:1], y[:1], "o", markerfacecolor="white", zorder=3, **style)
            style |= {"marker": "."}
    return axes.plot(x, y, **style)[0]
