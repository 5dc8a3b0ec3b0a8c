"""A user's own likelihood and encoders. docs/architecture.md has the examples that succeed."""

import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import FunctionTransformer

from cmde_jax import CMDE, InputError
from cmde_jax.data.simulate import clinic
from cmde_jax.likelihood import Likelihood

X, T, Y, _ = clinic(300, seed=0)
NOTES = pd.Series(np.where(X.age < 50, "young ", "old ")) + X.site


class Unscaled(Likelihood):
    def log_prob(self, latent, data):
        return -jnp.square(data.y - latent) / 2

    def mean(self, latent):
        return latent

    def link(self, mean):
        return mean


@pytest.mark.parametrize("y", [1000 * (Y - Y.mean()), Y / Y.std() + 1000])
def test_fit_rejects_a_latent_scale_that_the_prior_cannot_reach(y):
    with pytest.raises(InputError, match="define compute_scaling"):
        CMDE(likelihood=Unscaled()).fit(y, T, X=X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": "poisson"}, "likelihood must be a Likelihood or one of 'auto'"),
        ({"encoders": PCA()}, "encoders must map names"),
        ({"encoders": {"notes": PCA}}, "encoder instances"),
        ({"encoders": {"text": PCA()}}, "entry 'text', but X does not"),
    ],
)
def test_fit_names_an_invalid_setting(settings, message):
    with pytest.raises(InputError, match=message):
        CMDE(**settings).fit(Y, T, X={"notes": NOTES, "age": X.age})


def test_fit_checks_the_index_of_an_encoded_entry():
    inputs = {"notes": NOTES.sample(frac=1, random_state=0), "table": X}
    with pytest.raises(InputError, match="indexes"):
        CMDE(encoders={"notes": CountVectorizer()}).fit(Y, T, X=inputs)


@pytest.mark.integration
def test_encoder_may_turn_the_image_entry_into_an_embedding():
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    inputs = {"image": np.ones((300, 4, 4)), "table": X}
    estimator = CMDE(encoders={"image": flatten}).fit(Y, T, X=inputs)
    assert estimator.modalities_ == ()  # The embedding is constant.


@pytest.mark.integration
def test_estimator_with_a_scikit_learn_encoder_survives_pickle_and_deepcopy():
    inputs = {"notes": NOTES, "table": X[["severity", "smoker"]]}
    estimator = CMDE(encoders={"notes": CountVectorizer()}).fit(Y, T, X=inputs)
    assert estimator.modalities_ == ("notes",)
    for duplicate in (pickle.loads(pickle.dumps(estimator)), copy.deepcopy(estimator)):
        assert_allclose(duplicate.effect(inputs), estimator.effect(), atol=1e-4)


@pytest.mark.integration
def test_pickle_after_a_refit_omits_the_previous_model():
    estimator = CMDE().fit(Y, T, X=X)
    size = len(pickle.dumps(estimator))
    estimator.effect()
    assert len(pickle.dumps(estimator.fit(2 * Y, T, X=X))) < 1.1 * size
