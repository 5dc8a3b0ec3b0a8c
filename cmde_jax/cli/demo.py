"""The `cmde demo` command."""

from argparse import Namespace

import numpy as np

from cmde_jax.data.simulate import clinic
from cmde_jax.errors import validate_seed
from cmde_jax.estimators import CMDE

ROW_COUNT = 600


def run(arguments: Namespace) -> None:
    """Fit a simulated study, and print the errors of the average and individual effects."""
    validate_seed(arguments.seed)
    train, test = (clinic(ROW_COUNT, seed=arguments.seed + offset) for offset in (0, 1))
    print(f"A simulated study of {ROW_COUNT} patients, in which the sicker are treated more often.")
    estimator = CMDE(arguments.seed, arguments.engine).fit(train.Y, train.T, X=train.X)
    ate = estimator.ate()
    ate_lower, ate_upper = estimator.ate_interval(population=False)
    unadjusted_ate = train.Y[train.T == 1].mean() - train.Y[train.T == 0].mean()
    effect = estimator.effect(test.X)
    lower, upper = estimator.effect_interval(test.X)
    coverage = np.mean((lower <= test.effect) & (test.effect <= upper))
    rmse, constant_rmse = (np.sqrt(np.mean((value - test.effect) ** 2)) for value in (effect, ate))
    print(
        f"\nAverage effect\n"
        f"  truth                   {train.effect.mean():5.2f}\n"
        f"  CMDE                    {ate:5.2f}  (95% interval {ate_lower:.2f} to {ate_upper:.2f})\n"
        f"  difference in means     {unadjusted_ate:5.2f}\n"
        f"\nRoot mean square error of the effects of {ROW_COUNT} new patients\n"
        f"  CMDE                    {rmse:5.2f}  (95% intervals cover {coverage:.0%})\n"
        f"  one effect for everyone {constant_rmse:5.2f}"
    )
