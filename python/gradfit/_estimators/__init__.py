"""The scikit-learn estimators. They are imported on first use, since they need scikit-learn."""

from gradfit._estimators.export import to_onnx
from gradfit._estimators.gd import GDClassifier, GDRegressor
from gradfit._estimators.glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from gradfit._estimators.huber import HuberRegressor
from gradfit._estimators.lasso import ElasticNet, Lasso
from gradfit._estimators.lasso_cv import ElasticNetCV, LassoCV
from gradfit._estimators.least_squares import LinearRegression, Ridge
from gradfit._estimators.logistic import LogisticRegression
from gradfit._estimators.logistic_cv import LogisticRegressionCV
from gradfit._estimators.paths import enet_path, lasso_path
from gradfit._estimators.perceptron import Perceptron
from gradfit._estimators.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from gradfit._estimators.ridge_cv import RidgeCV
from gradfit._estimators.sgd import SGDClassifier, SGDRegressor
from gradfit._estimators.table import TableClassifier, TableRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GDClassifier",
    "GDRegressor",
    "GammaRegressor",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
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
    "enet_path",
    "lasso_path",
    "to_onnx",
]
