"""LightGBM models that select their tree count on a validation split, and refit on all rows."""

from typing import Any, Self

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split

from benchmarks.accuracy.settings import EARLY_STOPPING_SETTINGS, LIGHTGBM_SETTINGS


class _EarlyStoppingMixin:
    def fit(self, X: np.ndarray, y: np.ndarray, **options: Any) -> Self:
        """Select `n_estimators` by early stopping, then fit all the rows with `options`."""
        y = np.ravel(y)
        x_train, x_validation, y_train, y_validation = train_test_split(
            X,
            y,
            test_size=EARLY_STOPPING_SETTINGS["validation_fraction"],
            random_state=0,
            stratify=y if is_classifier(self) else None,
        )
        callback = early_stopping(EARLY_STOPPING_SETTINGS["stopping_rounds"], verbose=False)
        super().fit(
            x_train, y_train, eval_X=x_validation, eval_y=y_validation, callbacks=[callback]
        )
        self.set_params(n_estimators=self.best_iteration_)
        return super().fit(X, y, **options)


class _Regressor(_EarlyStoppingMixin, LGBMRegressor):
    pass


class _Classifier(_EarlyStoppingMixin, LGBMClassifier):
    pass


def make_regressor() -> LGBMRegressor:
    """Return a single-threaded regressor with early stopping."""
    return _Regressor(**LIGHTGBM_SETTINGS)


def make_classifier() -> LGBMClassifier:
    """Return a single-threaded classifier with early stopping."""
    return _Classifier(**LIGHTGBM_SETTINGS)
