"""An exact Gaussian process on the raw pixels, tuned by its marginal likelihood."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.accuracy.task import Estimate, Task
from benchmarks.paper.inputs import map_batches, standardise_task
from cmde_jax.data import Dataset, take
from cmde_jax.gp import condition, tune
from cmde_jax.likelihood import Gaussian
from cmde_jax.preprocessing.features.pca import PCAProjection
from cmde_jax.prior import Columns, Dense, Prior, Product, Scaled, icm, lmc

TUNING_ROW_COUNT = 700
COMPONENT_COUNT = 128


def build_prior(column_count: int) -> Prior:
    """Return a prior over `column_count` table columns, followed by the image's components.

    It sums an RBF kernel on the table, an RBF kernel on the image, and the product of the latter
    with a linear kernel on the table.
    """
    table_view = Scaled(jnp.ones(column_count), Columns(0, column_count))
    table_rbf = Dense("cosine", width=1, bias_std=0.0, view=table_view)
    image_rbf = Dense("cosine", width=1, bias_std=0.0, view=Columns(column_count))
    interaction = Product((image_rbf, Dense(depth=0, bias_std=0.0, view=table_view)))
    mixing = jnp.array([[0.5, -0.1], [0.5, 0.1]])
    return lmc(icm(table_rbf, mixing), icm(image_rbf, mixing), icm(interaction, mixing / 2))


def run_pixel_gp(task: Task) -> Estimate:
    """Fit the process to the table and to the leading principal components of the pixels."""
    rows, test_rows = standardise_task(task)
    projection = PCAProjection.fit(rows.images.reshape(len(rows.y), -1), COMPONENT_COUNT)
    x, x_test = (
        np.hstack([split.x, 8 * projection.transform(split.images.reshape(len(split.y), -1))])
        for split in (rows, test_rows)
    )
    prior = build_prior(task.x.shape[1])
    with jax.enable_x64(True):
        data = Dataset(jnp.asarray(x, float), jnp.asarray(task.t), jnp.asarray(rows.y, float))
        initial_model = jax.device_put((prior, Gaussian(jnp.full(2, -1.0))))
        prior, likelihood = tune(*initial_model, take(data, slice(TUNING_ROW_COUNT)), steps=30)
        posterior, signs = condition(prior, likelihood.noisy(data)), jnp.array([-1.0, 1])
        effect = map_batches(
            lambda batch: posterior.moments(jnp.asarray(batch, float)).contrast(signs), x_test
        )
    mean, margin = effect.mean * task.y.std(), 1.96 * np.sqrt(effect.variance) * task.y.std()
    return Estimate(mean, mean - margin, mean + margin)
