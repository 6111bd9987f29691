"""A table, and formulas that statsmodels and gradfit both accept."""

import numpy as np
import pandas as pd


def make_table(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=row_count),
            "z": rng.uniform(0.5, 9, row_count),
            "age": rng.integers(18, 80, row_count),
            "tied": np.maximum(0, rng.normal(size=row_count)).round(2),
            "expo": rng.uniform(0.2, 1, row_count),
            "fuel": rng.choice(["diesel", "gas", "it's electric"], row_count, p=[0.3, 0.5, 0.2]),
            "region": rng.choice(["north", "south", "east", "west"], row_count),
            "sex": rng.choice(["f", "m"], row_count),
            "grade": rng.integers(1, 5, row_count),
            "owner": rng.random(row_count) < 0.4,
            "unit price": rng.lognormal(size=row_count),
        }
    )
    margin = np.sin(table.z) / 2 + table.x * (table.fuel == "gas") / 2 + (table.age - 50) / 60
    table["y"] = 6 + margin + rng.normal(size=row_count) / 2
    table["claims"] = rng.poisson(table.expo * np.exp(margin))
    table["bad"] = (margin + rng.logistic(size=row_count) > 0).astype(int)
    return table


def make_new_rows(table):
    """Returns other rows within the range of `table`, beyond which patsy rejects a B-spline."""
    rows = make_table(150, seed=1)
    for name in ("x", "z", "age", "tied"):
        rows[name] = rows[name].clip(table[name].min(), table[name].max())
    return rows


# The loss, the formula, and its spelling for statsmodels if that differs.
FORMULAS = [
    ("squared", "y ~ x + z", None),
    ("squared", "y ~ x + fuel + C(grade)", None),
    ("squared", "y ~ x * z", None),
    ("squared", "y ~ fuel * x", None),
    ("squared", "y ~ fuel:x", None),
    ("squared", "y ~ fuel * region", None),
    ("squared", "y ~ fuel:region", None),
    ("squared", "y ~ fuel / x", None),
    ("squared", "y ~ (fuel + sex) / region", None),
    ("squared", "y ~ sex + fuel:region:sex", None),
    ("squared", "y ~ fuel * sex * x - fuel:sex:x", None),
    ("squared", "y ~ (x + z + fuel + sex)**2", None),
    ("squared", "y ~ (x + z + age)^3", "y ~ (x + z + age)**3"),
    ("squared", "y ~ 0 + x + z", None),
    ("squared", "y ~ fuel + region + x - 1", None),
    ("squared", "y ~ -1 + fuel:x + z", None),
    ("squared", "y ~ owner:x + z", None),
    ("squared", "y ~ 0 + owner + x", None),
    ("squared", "y ~ I(x**2) + I(x * z / 3 - 1) + I(-z ** 0.5)", None),
    ("squared", "y ~ I(x^2 + 2^z)", "y ~ I(x**2 + 2**z)"),
    ("squared", "y ~ np.log(z) + np.exp(x) + np.sqrt(age)", None),
    ("squared", "y ~ log(z) * fuel", "y ~ np.log(z) * fuel"),
    ("squared", "y ~ np.log10(z) + np.log2(age) + np.log1p(tied) + np.abs(x)", None),
    ("squared", "y ~ np.sin(2 * np.pi * z) + np.cos(z) + np.floor(x) + np.ceil(z)", None),
    ("squared", "y ~ np.minimum(age, 50) + np.maximum(x, z / 9)", None),
    ("squared", "y ~ I(age >= 40):x + I((x < 0) & (z > 3)) + I((x <= -1) | (grade != 2))", None),
    ("squared", "y ~ I(fuel == 'gas') * z + C(x > 0)", None),
    ("squared", "y ~ `unit price` + x", "y ~ Q('unit price') + x"),
    ("squared", "y ~ np.log(Q('unit price')):sex", None),
    ("squared", "y ~ C(grade) + grade:x", None),
    ("squared", "y ~ C(fuel, Treatment('diesel')) * z", None),
    ("squared", "y ~ center(x):z + standardize(age):fuel", None),
    ("squared", "y ~ poly(z, 3)", "y ~ z + I(z**2) + I(z**3)"),
    ("squared", "y ~ poly(x, 2) * sex", "y ~ (x + I(x**2)) * sex"),
    ("squared", "y ~ 0 + poly(z, 2, raw=True)", "y ~ 0 + z + I(z**2)"),
    ("squared", "y ~ bs(z, df=6)", None),
    ("squared", "y ~ bs(age, df=7) + bs(x, 4, degree=1)", None),
    ("squared", "y ~ bs(z, knots=[2, 4.5, 4.5, 7], degree=2)", None),
    ("squared", "y ~ bs(tied, df=8)", None),
    ("squared", "y ~ bs(tied, df=5, degree=1):z", None),
    ("squared", "y ~ bs(z, df=5, degree=0)", None),
    ("squared", "y ~ 0 + bs(z, df=6, include_intercept=True, lower_bound=0, upper_bound=10)", None),
    ("squared", "y ~ bs(z, df=5) * fuel", None),
    ("squared", "y ~ bs(z, df=4):bs(age, df=4)", None),
    ("squared", "y ~ bs(np.log(z), df=5):x", None),
    ("squared", "y ~ cr(z, df=5) + x", None),
    ("squared", "y ~ cr(age, df=4) * sex", None),
    ("squared", "y ~ cr(z, df=4, constraints='center'):x", None),
    ("squared", "y ~ 0 + cr(z, knots=[3, 6])", None),
    ("squared", "y ~ cut(age, [0, 30, 50, 100]) * x", "y ~ pd.cut(age, [0, 30, 50, 100]) * x"),
    (
        "squared",
        "y ~ cut(age, c(0, 30, 50, Inf), right=FALSE):sex",
        "y ~ pd.cut(age, [0, 30, 50, np.inf], right=False):sex",
    ),
    ("squared", "np.log(y) ~ x + fuel", None),
    ("squared", "I(claims / expo) ~ x + expo", None),
    ("squared", "y ~ x + z | region + grade", "y ~ x + z + region + C(grade)"),
    ("squared", "y ~ x:fuel | region^grade", "y ~ x:fuel + region:C(grade)"),
    ("squared", "y ~ C(age):x + fuel", None),
    ("poisson", "claims ~ bs(z, df=5) + fuel * x + age", None),
    ("poisson", "claims ~ cr(z, df=4) + x | region", "claims ~ cr(z, df=4) + x + region"),
    ("gamma", "y ~ np.log(z) * sex + poly(x, 2)", "y ~ np.log(z) * sex + x + I(x**2)"),
    ("logistic", "bad ~ bs(z, df=5) + fuel * x + region:sex", None),
    ("logistic", "I(y > 6) ~ x * sex", "I((y > 6) * 1) ~ x * sex"),
]
