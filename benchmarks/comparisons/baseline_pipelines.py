"""Each feature implemented without gradfit. Run as a script, it is timed as a whole process.

Libraries are imported where they are used, so that a process imports only those that it needs.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Job = Callable[[Path, Path, Path], Any]  # Takes the data, saved model and output paths.


def _read_table(path: Path) -> Any:
    import polars

    readers = {".parquet": polars.read_parquet, ".xlsx": polars.read_excel}
    return readers.get(path.suffix, polars.read_csv)(path)


def _encode_features(table: Any, *, drop_first: bool = False) -> Any:
    """Returns standardised numeric columns and one-hot levels, as in gradfit's objective."""
    import polars.selectors as selectors

    numbers = selectors.numeric()
    table = table.drop("y").with_columns((numbers - numbers.mean()) / numbers.std())
    return table.to_dummies(selectors.string(), drop_first=drop_first).to_numpy()


def _fit(name: str, settings: dict[str, Any], data: Path, _: Path, output: Path) -> None:
    import sklearn.linear_model

    table = _read_table(data)
    model = getattr(sklearn.linear_model, name)(**settings)
    output.write_bytes(pickle.dumps(model.fit(_encode_features(table), table["y"].to_numpy())))


def make_fit_job(name: str, **settings: Any) -> Job:
    return partial(_fit, name, settings)


def fit_libsvm(data: Path, _: Path, output: Path) -> None:
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import LogisticRegression

    output.write_bytes(pickle.dumps(LogisticRegression().fit(*load_svmlight_file(data))))


def write_statistics(data: Path, _: Path, output: Path) -> None:
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.tools import add_constant

    table = _read_table(data)
    X = add_constant(_encode_features(table, drop_first=True))
    output.write_text(str(Logit(table["y"].to_numpy(), X).fit(disp=False).summary()))


def write_report(data: Path, _: Path, output: Path) -> None:
    from matplotlib.figure import Figure
    from sklearn.calibration import CalibrationDisplay
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import RocCurveDisplay

    table = _read_table(data)
    X, y = _encode_features(table), table["y"].to_numpy()
    model, figure = LogisticRegression().fit(X, y), Figure()
    left, right = figure.subplots(1, 2)
    RocCurveDisplay.from_estimator(model, X, y, ax=left)
    CalibrationDisplay.from_estimator(model, X, y, ax=right)
    figure.savefig(output, format="svg")


def write_predictions(data: Path, model_path: Path, output: Path) -> None:
    import polars

    probabilities = pickle.loads(model_path.read_bytes()).predict_proba(
        _encode_features(_read_table(data))
    )
    polars.DataFrame(probabilities).with_columns(prediction=probabilities.argmax(axis=1)).write_csv(
        output
    )


def compute_metrics(data: Path, model_path: Path, _: Path) -> Any:
    from sklearn import metrics

    table = _read_table(data)
    y = table["y"].to_numpy()
    probabilities = pickle.loads(model_path.read_bytes()).predict_proba(_encode_features(table))[
        :, 1
    ]
    scorers = metrics.roc_auc_score, metrics.log_loss, metrics.brier_score_loss
    return [scorer(y, probabilities) for scorer in scorers], metrics.confusion_matrix(
        y, probabilities > 0.5
    )


def load_model(_: Path, model_path: Path, __: Path) -> Any:
    return pickle.loads(model_path.read_bytes())


JOBS: dict[str, Job] = {
    "ridge": make_fit_job("Ridge"),
    "logistic": make_fit_job("LogisticRegression"),
    "lasso": make_fit_job("Lasso", alpha=0.005, precompute=True),
    "positive": make_fit_job("LinearRegression", positive=True),
    "poisson": make_fit_job("PoissonRegressor", alpha=1e-4, solver="newton-cholesky"),
    "gamma": make_fit_job("GammaRegressor", alpha=1e-4, solver="newton-cholesky"),
    "huber": make_fit_job("HuberRegressor"),
    "sgd": make_fit_job("SGDRegressor", max_iter=5, tol=None),
    "ridge-cv": make_fit_job("RidgeCV"),
    "lasso-cv": make_fit_job("LassoCV"),
    "logistic-cv": make_fit_job("LogisticRegressionCV", scoring="neg_log_loss"),
    "libsvm": fit_libsvm,
    "statistics": write_statistics,
    "report": write_report,
    "predict": write_predictions,
    "score": compute_metrics,
    "load": load_model,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](*map(Path, sys.argv[2:]))
