"""Selection of the modalities that predict the arm or the outcome beyond the table.

An uninformative modality is omitted, so that it costs no accuracy. It cannot be a strong
confounder, as that requires an association with both.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy.special import chdtrc

from cmde_jax.causal.clusters import compute_tree_residuals, sample_cluster_indices
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.propensity import PropensityModel
from cmde_jax.causal.study import Study
from cmde_jax.preprocessing.modalities.encoder import FeatureBlocks, ModalityEncoder
from cmde_jax.preprocessing.modalities.reading import Modality

SIGNIFICANCE_LEVEL = 0.01  # The probability of keeping a modality that is pure noise.
MIN_ROW_COUNT = 250  # With fewer rows, the tests would miss even a strong association.
MAX_INTERACTION_COUNT = 32  # The leading columns that are tested for interactions.


def add_modalities(study: Study, modalities: list[Modality], rng: np.random.Generator) -> Study:
    """Return `study` with the encoders and the inputs of those `modalities` that pass the tests."""
    with jax.enable_x64(False):
        pairs = [pair for modality in modalities if (pair := ModalityEncoder.fit(modality, rng))]
    if pairs and len(study.y) >= MIN_ROW_COUNT:
        rows, scores = _compute_scores(study.canonicalize(), rng)
        pairs = [pair for pair in pairs if _is_significant(pair[1], study.row_order[rows], scores)]
    collection = replace(study.modalities, input_count=len(modalities))
    if not pairs:
        return replace(study, modalities=collection)
    encoders = tuple(pair[0] for pair in pairs)
    blocks = [pair[1] for pair in pairs]
    scales = 1 / (collection.select_components(blocks).std(axis=0, dtype=float) + 1e-6)
    collection = replace(collection, encoders=encoders, scales=scales.astype(np.float32))
    inputs = collection.append_blocks(study.inputs, blocks)
    return replace(study, modalities=collection, inputs=inputs)


def _compute_scores(study: Study, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return sampled row indices, and their residuals of the outcome, the arm and interactions."""
    rows = sample_cluster_indices(study)
    sample = study.take(rows)
    propensity = PropensityModel.fit(study, EstimationConfig(), rng)
    outcome = compute_tree_residuals(sample)[:, None]
    arms = (np.eye(len(study.arms.labels))[sample.t] - propensity.predict(sample.inputs))[:, 1:]
    slopes = outcome * sample.inputs.matrix[:, :MAX_INTERACTION_COUNT]
    interactions = np.hstack([slopes, *(slopes * arm[:, None] for arm in arms.T)])
    weights = sample.sampling.weights[:, None]
    return rows, [weights * score for score in (outcome, arms, outcome * arms, interactions)]


def _is_significant(blocks: FeatureBlocks, rows: np.ndarray, scores: list[np.ndarray]) -> bool:
    """Test each block's first 4, 16, 64 and 256 features, with a Bonferroni correction."""
    p_values = [np.vstack([_compute_p_values(b[rows], score) for b in blocks]) for score in scores]
    return bool(min(p.min() * p.size for p in p_values) * len(scores) < SIGNIFICANCE_LEVEL)


def _compute_p_values(features: np.ndarray, scores: np.ndarray) -> np.ndarray:
    features, scores = (matrix - matrix.mean(axis=0) for matrix in (features, scores))
    squares = (features.T @ scores) ** 2 / ((features**2).T @ scores**2 + 1e-30)
    counts = np.unique(np.minimum([4, 16, 64, 256], len(squares)))
    return chdtrc(counts[:, None], np.cumsum(squares, axis=0)[counts - 1])
