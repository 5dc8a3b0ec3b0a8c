"""The exception types, and the validation of common arguments."""

import subprocess
import sys

import pytest
from sklearn.exceptions import NotFittedError

from cmde_jax import CMDE, SIN
from cmde_jax.errors import InputError, validate_alpha, validate_seed
from tests.devices import TIMEOUT_SECONDS


@pytest.mark.parametrize("seed", [-1, 1.5, None])
def test_validate_seed_rejects_invalid_seed(seed):
    with pytest.raises(InputError, match=f"seed must be a non-negative integer, but got {seed}"):
        validate_seed(seed)


@pytest.mark.parametrize("alpha", [0, 1, 95, float("nan")])
def test_validate_alpha_rejects_value_outside_unit_interval(alpha):
    with pytest.raises(InputError, match=f"between 0 and 1, not {alpha}"):
        validate_alpha(alpha)


@pytest.mark.parametrize("estimator_class", [CMDE, SIN])
def test_unfitted_estimator_raises_sklearn_error(estimator_class):
    with pytest.raises(NotFittedError, match="not fitted"):
        estimator_class().effect([[0.0]], T0=0, T1=1)


@pytest.mark.integration
def test_package_import_does_not_load_sklearn():
    program = "import sys, cmde_jax.cli; assert not {'sklearn', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=TIMEOUT_SECONDS)
