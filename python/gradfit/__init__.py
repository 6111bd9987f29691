"""Linear and logistic regression: the true optimum from raw data, with no tuning."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradfit._core import version as __version__

# A limit applies only to the libraries that are registered when it is set, so this import cannot be
# lazy. The command sets no limit, and importing threadpoolctl would double its start-up time.
if [os.path.basename(program) for program in sys.argv[:1]] != ["gradfit"]:
    import_module(f"{__name__}._thread_control")

if TYPE_CHECKING:
    from gradfit._errors import DataWarning, DivergenceError, FitError
    from gradfit._estimators import (
        ElasticNet,
        ElasticNetCV,
        GammaRegressor,
        GDClassifier,
        GDRegressor,
        HuberRegressor,
        Lasso,
        LassoCV,
        LinearRegression,
        LogisticRegression,
        LogisticRegressionCV,
        Perceptron,
        PoissonRegressor,
        Ridge,
        RidgeClassifier,
        RidgeClassifierCV,
        RidgeCV,
        SGDClassifier,
        SGDRegressor,
        TableClassifier,
        TableRegressor,
        TweedieRegressor,
        enet_path,
        lasso_path,
        to_onnx,
    )
    from gradfit._minimize import Minimum, minimize
    from gradfit._model import Model, fit, load

__all__ = [
    "DataWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "FitError",
    "GDClassifier",
    "GDRegressor",
    "GammaRegressor",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Minimum",
    "Model",
    "Perceptron",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
    "SGDRegressor",
    "TableClassifier",
    "TableRegressor",
    "TweedieRegressor",
    "__version__",
    "enet_path",
    "fit",
    "lasso_path",
    "load",
    "minimize",
    "to_onnx",
]


def __getattr__(name: str) -> Any:
    """Imports lazily, so that the command and `fit` do not import scikit-learn."""
    if name == "plot":
        return import_module(f"{__name__}.plot")
    for module_name in ("_errors", "_model", "_minimize", "_estimators") if name in __all__ else ():
        module = import_module(f"{__name__}.{module_name}")
        for public_name in module.__all__:
            globals()[public_name] = getattr(module, public_name)
            # Pickles then refer to `gradfit.<name>`, so they do not depend on the private modules.
            globals()[public_name].__module__ = __name__
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
