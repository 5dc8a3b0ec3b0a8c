"""Each case simulates one study, fits it with the defaults, and yields its estimates.

Unless a case says otherwise, there are 400 rows, five standard normal covariates and unit noise.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import expit, stdtrit

from cmde_jax import CMDE, SIN


class Result(NamedTuple):
    """An estimate with its 95% bounds, the true value, and the unadjusted estimate."""

    target: str
    truth: ArrayLike
    unadjusted: ArrayLike
    estimate: ArrayLike
    lower: ArrayLike
    upper: ArrayLike


def draw_covariates(rng: Generator, row_count: int = 400) -> pd.DataFrame:
    """Return `row_count` rows of five standard normal covariates, named `a` to `e`."""
    return pd.DataFrame(rng.normal(size=(row_count, 5)), columns=list("abcde"))


def compute_slope(y: ArrayLike, t: ArrayLike) -> float:
    """Return the unadjusted effect: the slope of `y` on `t`."""
    return np.polyfit(t, y, 1)[0]


def score_average(estimator: CMDE | SIN, truth: float, unadjusted: float, **pair: float) -> Result:
    """Return the result for the average effect. `pair` holds `T0` and `T1`, if required."""
    return Result(
        "average", truth, unadjusted, estimator.ate(**pair), *estimator.ate_interval(**pair)
    )


def score_rows(
    estimator: CMDE | SIN, x: pd.DataFrame, truth: ArrayLike, unadjusted: float, **pair: float
) -> Result:
    """Return the result for the individual effects of the rows of `x`."""
    return Result("rows", truth, unadjusted, *estimator.effects(x, **pair).to_numpy().T)


def simulate_sites(
    rng: Generator,
    row_count: int = 400,
    site_count: int = 200,
    effect_sd: float = 0.0,
    site_sd: float = 1.0,
) -> Iterator[Result]:
    """Simulate a categorical site that confounds by `site_sd` and modifies by `effect_sd`."""
    x, site = draw_covariates(rng, row_count), rng.integers(site_count, size=row_count)
    confounder, modifier = rng.normal(0, [[site_sd], [effect_sd]], (2, site_count))[:, site]
    x["site"], effect = [f"site {index}" for index in site], 1 + modifier
    t = rng.binomial(1, expit(1.2 * confounder))
    y = rng.normal(2 * confounder + effect * t)
    estimator, unadjusted = CMDE().fit(y, t, X=x), compute_slope(y, t)
    yield score_average(estimator, effect.mean(), unadjusted)
    yield score_rows(estimator, x[:400], effect[:400], unadjusted)


def simulate_dose(
    rng: Generator, confounder: Callable[..., ArrayLike], noise_sd: float, slope: float, engine: str
) -> Iterator[Result]:
    """Simulate a dose. `confounder(x)` returns each row's mean dose and baseline outcome."""
    x = draw_covariates(rng)
    mean, baseline = confounder(x)
    dose = rng.normal(mean, noise_sd)
    y = rng.normal(baseline + slope * dose)
    estimator, unadjusted = SIN(engine=engine).fit(y, dose, X=x), compute_slope(y, dose)
    yield score_average(estimator, slope, unadjusted, T0=-0.5, T1=0.5)
    yield score_rows(estimator, x, slope, unadjusted, T0=-0.5, T1=0.5)


def simulate_dose_by_site(rng: Generator) -> Iterator[Result]:
    """Simulate a dose that is confounded by a categorical column of 200 sites."""
    x, site = draw_covariates(rng), rng.integers(200, size=400)
    confounder = rng.normal(size=200)[site]
    x["site"] = [f"site {index}" for index in site]
    dose = rng.normal(confounder)
    y = rng.normal(2 * confounder + dose)
    yield score_average(SIN().fit(y, dose, X=x), 1, compute_slope(y, dose), T0=-0.5, T1=0.5)


def simulate_rare_responders(rng: Generator) -> Iterator[Result]:
    """Simulate a trial in which 6% of the treated gain 10, and 6% of the controls lose 10."""
    x, t = draw_covariates(rng), rng.binomial(1, 0.5, 400)
    y = rng.normal(x.a + t, 0.5) + 10 * (2 * t - 1) * (rng.random(400) < 0.06)
    estimator, unadjusted = CMDE().fit(y, t, X=x), compute_slope(y, t)
    yield score_average(estimator, 2.2, unadjusted)
    yield score_rows(estimator, x, 2.2, unadjusted)


def simulate_missing_modifier(rng: Generator, missing_fraction: float = 0.0) -> Iterator[Result]:
    """Simulate the effect `1 + 2c`, with `c` missing in every test row."""
    x, x_test, t = draw_covariates(rng), draw_covariates(rng), rng.binomial(1, 0.5, 400)
    y = rng.normal(x.a + t * (1 + 2 * x.c))
    estimator = CMDE().fit(y, t, X=x.assign(c=x.c.mask(rng.random(400) < missing_fraction)))
    yield score_rows(estimator, x_test.assign(c=np.nan), 1 + 2 * x_test.c, compute_slope(y, t))


def simulate_population(rng: Generator) -> Iterator[Result]:
    """Simulate 200 rows with noise of sd 0.5 and the effect `1 + 2a`, of population mean 1."""
    x, t = draw_covariates(rng, 200), rng.binomial(1, 0.5, 200)
    y = rng.normal(t * (1 + 2 * x.a), 0.5)
    estimator, unadjusted = CMDE().fit(y, t, X=x), compute_slope(y, t)
    yield score_average(estimator, 1, unadjusted)
    bounds = estimator.ate_interval(population=False)
    yield Result("sample average", 1 + 2 * x.a.mean(), unadjusted, estimator.ate(), *bounds)


def simulate_rare_events(rng: Generator) -> Iterator[Result]:
    """Simulate risks of 0.4% and 10%, so that almost half of the control arms have no events."""
    x, t = draw_covariates(rng), rng.binomial(1, 0.5, 400)
    y = rng.random(400) < np.where(t, 0.1, 0.004)
    estimator = CMDE().fit(y, t, X=x)
    # The reciprocals are scored, since they stay finite.
    unadjusted, ratios = (
        y[t == 0].mean() / y[t == 1].mean(),
        estimator.summary().filter(like="ratio"),
    )
    yield Result("inverse risk ratio", 0.04, unadjusted, *1 / ratios.to_numpy()[0, [0, 2, 1]])
    pair = {"T0": 1, "T1": 0}
    bounds = estimator.risk_ratio_interval(**pair)
    yield Result(
        "rows' inverse risk ratios", 0.04, unadjusted, estimator.risk_ratio(**pair), *bounds
    )


def simulate_revenue(rng: Generator) -> Iterator[Result]:
    """Simulate an A/A test of lognormal revenue, with 90% zeros and 24 controls."""
    x, t = draw_covariates(rng), rng.permutation(np.arange(400) >= 24).astype(int)
    y = (rng.random(400) < 0.1) * rng.lognormal(3, 1, 400)
    yield score_average(CMDE().fit(y, t, X=x), 0, compute_slope(y, t))


def simulate_cluster_trial(
    rng: Generator, cluster_count: int = 40, cluster_size: int = 20
) -> Iterator[Result]:
    """Simulate a trial of whole clusters, which share a fifth of the noise and two covariates."""
    groups = np.repeat(np.arange(cluster_count), cluster_size)
    x = draw_covariates(rng, len(groups))
    x[["d", "e"]] = rng.normal(size=(cluster_count, 2))[groups]
    t = rng.permutation(np.arange(cluster_count) % 2)[groups]
    y = rng.normal(x.a + x.d + 0.5 * t + rng.normal(0, 0.5, cluster_count)[groups])
    estimator, unadjusted = CMDE().fit(y, t, X=x, groups=groups), compute_slope(y, t)
    yield score_average(estimator, 0.5, unadjusted)
    yield score_rows(estimator, x, 0.5, unadjusted)
    yield Result("cluster-jackknife ANCOVA", 0.5, unadjusted, *fit_ancova(y, t, x, groups))


def fit_ancova(
    y: np.ndarray, t: np.ndarray, x: pd.DataFrame, groups: np.ndarray
) -> tuple[float, float, float]:
    """Return the least-squares coefficient of `t`, and its bounds by a jackknife over `groups`."""
    design, count = np.column_stack([t, np.ones(len(t)), x]), groups.max() + 1
    masks = groups != np.arange(-1, count)[:, None]
    estimate, *others = (np.linalg.lstsq(design[mask], y[mask])[0][0] for mask in masks)
    margin = stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * np.var(others))
    return estimate, estimate - margin, estimate + margin


# Each entry has the `confounder`, the `noise_sd` and the `slope` of `simulate_dose`.
DOSES = {
    "step": (lambda x: (2 * (x.a > 0) - 1, 3 * (x.a > 0)), 0.4, 0.0),
    "linear": (lambda x: (x.a, 3 * x.a), 0.3, 1.0),
    "curved": (lambda x: ((u := np.sin(2 * x.a) + x.b * x.c), 2 * u), 0.5, -0.5),
}
CASES: dict[str, Callable[[Generator], Iterator[Result]]] = {
    "sites_200": simulate_sites,
    "sites_40": partial(simulate_sites, site_count=40),
    "sites_irrelevant": partial(simulate_sites, site_sd=0.0),
    "sites_with_effects": partial(simulate_sites, row_count=1000, site_count=100, effect_sd=1.0),
    "dose_by_site": simulate_dose_by_site,
    **{
        f"dose_{name}_{engine}": partial(
            simulate_dose, confounder=confounder, noise_sd=noise_sd, slope=slope, engine=engine
        )
        for name, (confounder, noise_sd, slope) in DOSES.items()
        for engine in ("auto", "two_stage")
    },
    "rare_responders": simulate_rare_responders,
    "missing_modifier": simulate_missing_modifier,
    "missing_in_training_too": partial(simulate_missing_modifier, missing_fraction=0.1),
    "population": simulate_population,
    "rare_events": simulate_rare_events,
    "revenue": simulate_revenue,
    "cluster_trial": simulate_cluster_trial,
    "small_cluster_trial": partial(simulate_cluster_trial, cluster_count=16, cluster_size=50),
}
