"""Tests of the features of images and embeddings."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import InputError
from cmde_jax.preprocessing.modalities import images
from cmde_jax.preprocessing.modalities.encoder import ModalityEncoder
from cmde_jax.preprocessing.modalities.reading import Modality

EMBEDDING = Modality("text", np.random.default_rng(0).normal(size=(30, 5)), is_image=False)
IMAGES = Modality("scan", np.random.default_rng(0).random((12, 8, 8)), is_image=True)


def fit_encoder(modality):
    return ModalityEncoder.fit(modality, np.random.default_rng(0))


@pytest.fixture(scope="module")
def fitted_embedding():
    return fit_encoder(EMBEDDING)


def test_modality_encoder_transform_reproduces_training_features(fitted_embedding):
    encoder, expected = fitted_embedding
    assert_allclose(np.hstack(encoder.transform(EMBEDDING)), np.hstack(expected), atol=1e-5)


def test_modality_encoder_uses_stored_settings(fitted_embedding):
    encoder = replace(fitted_embedding[0], linear_count=2, neighbour_count=30, shrinkage=1)
    linear, _, shrunk = encoder.transform(EMBEDDING)
    assert linear.shape == (30, 2)
    assert_allclose(shrunk, 0, atol=1e-5)  # Every row is the mean of the centred anchors.


@pytest.mark.integration
def test_modality_encoder_resizes_images_as_in_training(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(images, "IMAGE_SIZE", 12)
        encoder, expected = fit_encoder(IMAGES)
    assert len(encoder.linear_pca.centre) == 12 * 12
    assert_allclose(np.hstack(encoder.transform(IMAGES)), np.hstack(expected), atol=1e-4)


def test_modality_encoder_fit_returns_none_for_constant_modality():
    assert fit_encoder(EMBEDDING._replace(values=np.ones((30, 5)))) is None


@pytest.mark.parametrize(
    ("modality", "message"),
    [(IMAGES, "fitted on an embedding"), (EMBEDDING._replace(values=np.eye(4)), "has 4 columns")],
)
def test_modality_encoder_rejects_input_unlike_training(fitted_embedding, modality, message):
    with pytest.raises(InputError, match=message):
        fitted_embedding[0].transform(modality)
