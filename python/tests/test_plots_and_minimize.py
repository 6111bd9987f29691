"""`gradfit.minimize` and `gradfit.plot`."""

import doctest
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import gradfit


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def evaluate_double_well(x):
    return x**4 - 3 * x**2 + x


def test_minimize_takes_gradient_steps_and_keeps_start_shape():
    centre = np.arange(4.0).reshape(2, 2)
    result = gradfit.minimize(
        lambda x: ((x - centre) ** 2).sum(), np.zeros((2, 2)), lambda x: 2 * (x - centre), 0.1
    )
    steps = np.arange(len(result.paths[0]))[:, None, None]
    assert_allclose(result.paths[0], centre * (1 - 0.8**steps), atol=1e-14)
    assert_allclose(result.x, centre, atol=1e-12)
    assert (result.status, result.fun) == ("converged", result.values[0][-1])


@pytest.mark.parametrize(
    "f",
    [
        evaluate_double_well,
        lambda x: evaluate_double_well(float(x)),
        lambda x: evaluate_double_well(x) + 0 * math.sqrt(60 - x),
    ],
)
def test_diverging_start_does_not_affect_other_restarts(f):
    with pytest.warns(RuntimeWarning, match="1 of 7 starts diverged"):
        result = gradfit.minimize(f, 50, learning_rate=0.03, restarts=6, bounds=(-2, 2))
    assert result.x == pytest.approx(-1.30083957)
    assert result.statuses[0] == "diverged"
    assert all(abs(path[0]) <= 2 for path in result.paths[1:])


def test_minimize_reports_divergence_invalid_callbacks_and_non_minima():
    with pytest.raises(gradfit.DivergenceError, match="use a smaller rate") as caught:
        gradfit.minimize(lambda x: x * x, 1, learning_rate=1.5)
    assert_allclose(caught.value.minimum.paths[0][:3], [1, -2, 4])
    with pytest.raises(ValueError, match="does not match"):
        gradfit.minimize(evaluate_double_well, 1, lambda x: 4 * x**3 - 6 * x)
    with pytest.raises(ValueError, match="must return 2"):
        gradfit.minimize(np.sum, [1, 2], lambda x: 1)
    with pytest.raises(KeyError):
        gradfit.minimize(lambda x: {}[x], 1)
    with pytest.warns(RuntimeWarning, match="maximum, saddle"):
        gradfit.minimize(np.cos, 0, learning_rate=0.1)


def test_estimator_plots_match_model_and_data(load_example):
    X, y = load_example("line.csv")
    model = gradfit.GDRegressor(0.1, standardize=False, tol=1e-6).fit(X, y)
    steps, losses = gradfit.plot.loss(model).lines[0].get_data()
    assert_array_equal(losses, model.loss_history_[steps.astype(int) - 1])
    assert (steps[0], steps[-1]) == (1, model.n_iter_)
    assert_allclose(
        gradfit.plot.path(model, X, y).lines[-1].get_xydata()[-1], [model.intercept_, *model.coef_]
    )
    axes = pyplot.subplots()[1]
    assert gradfit.plot.fit(model, X, y, ax=axes) is axes
    assert_array_equal(axes.collections[0].get_offsets(), np.column_stack([X, y]))
    endpoints = axes.lines[0].get_xydata()
    assert_allclose(model.predict(endpoints[:, :1]), endpoints[:, 1])
    with pytest.raises(ValueError, match="classifier of two features"):
        gradfit.plot.boundary(model, X, y)
    with pytest.raises(ValueError, match="needs the data"):
        gradfit.plot.fit(model)


def test_loss_curves_on_shared_axes_are_all_visible(load_example):
    axes = pyplot.subplots()[1]
    for rate in (0.05, 0.3):
        model = gradfit.GDRegressor(rate).fit(*load_example("line.csv"))
        gradfit.plot.loss(model, ax=axes, label=f"rate {rate}")
    assert [text.get_text() for text in axes.get_legend().texts] == ["rate 0.05", "rate 0.3"]
    assert axes.lines[0].get_color() != axes.lines[1].get_color()
    assert axes.get_ylim()[1] > axes.lines[0].get_ydata().max() > axes.lines[1].get_ydata().max()


def test_boundary_plot_uses_class_labels_and_zero_margin(load_example):
    X, y = load_example("blobs.csv")
    X, y = pd.DataFrame(X, columns=["$ in", r"$\out$"]), np.where(y, "_a", "b")
    model = gradfit.LogisticRegression().fit(X, y)
    axes = gradfit.plot.boundary(model, X, y)
    axes.figure.canvas.draw()
    assert [text.get_text() for text in axes.get_legend().texts] == ["_a", "b", "boundary"]
    endpoints = pd.DataFrame(axes.lines[0].get_xydata()[:2], columns=X.columns)
    assert_allclose(model.decision_function(endpoints), 0, atol=1e-9)


def test_table_model_and_minimize_result_can_be_plotted(repository_root, tmp_path):
    data = repository_root / "examples/blobs.csv"
    model_with_plot_data = gradfit.fit(data, report=tmp_path / "page.html")
    assert "plot-boundary" in (tmp_path / "page.html").read_text()
    for name in ("path", "boundary", "roc", "calibration", "effects"):
        recomputed_axes = gradfit.plot.draw(name, gradfit.fit(data), data)
        assert_allclose(
            recomputed_axes.lines[-1].get_xydata(),
            gradfit.plot.draw(name, model_with_plot_data).lines[-1].get_xydata(),
        )
    result = gradfit.minimize(
        lambda x: evaluate_double_well(x[0]) + x[1] ** 2, [2, 1], learning_rate=0.02, restarts=2
    )
    assert_allclose(gradfit.plot.path(result).lines[-1].get_xydata()[-1], result.x)


def test_notebook_repr_shows_escaped_summary():
    html = gradfit.fit({"<script>": [1, 2, 3], "y": [1, 2, 4]})._repr_html_()
    assert "converged" in html
    assert "<script>" not in html


@pytest.mark.parametrize("name", ["minimize", "plot"])
def test_docstring_examples_pass(name):
    examples = doctest.DocTestParser().get_doctest(
        getattr(gradfit, name).__doc__, {}, name, None, 0
    )
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 3)
