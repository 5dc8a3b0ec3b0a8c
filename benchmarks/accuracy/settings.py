"""The peers' settings. They are part of the cache key, so a change here refits the peer.

After a change to a peer's code that alters its results, increment its `revision`.
"""

from typing import Any, NamedTuple

LIGHTGBM_SETTINGS = {
    "n_estimators": 500,
    "learning_rate": 0.1,
    "num_leaves": 8,
    "min_child_samples": 10,
    "n_jobs": 1,
    "random_state": 0,
    "verbose": -1,
}
EARLY_STOPPING_SETTINGS = {"validation_fraction": 0.2, "stopping_rounds": 20}
DML_SETTINGS = {"cv": 2, "random_state": 0}
GRF_SETTINGS = {"tree_count": 500, "seed": 0}
BCF_SETTINGS = {
    "num_gfr": 10,
    "num_burnin": 100,
    "num_mcmc": 150,
    "general_params": {"num_chains": 4, "random_seed": 0},
}
CMGP_SETTINGS = {"max_gp_iterations": 100}


class Peer(NamedTuple):
    """The settings, the Python packages and the revision that determine a peer's results."""

    settings: dict[str, Any]
    packages: tuple[str, ...]
    revision: int = 1


_BOOSTING_SETTINGS = LIGHTGBM_SETTINGS | EARLY_STOPPING_SETTINGS
_ECONML_PACKAGES = ("econml", "lightgbm", "numpy", "scikit-learn")
PEERS = {
    "constant": Peer(_BOOSTING_SETTINGS | DML_SETTINGS, _ECONML_PACKAGES),
    "x_learner": Peer(_BOOSTING_SETTINGS, _ECONML_PACKAGES),
    "causal_forest": Peer(_BOOSTING_SETTINGS | DML_SETTINGS, _ECONML_PACKAGES),
    "grf": Peer(GRF_SETTINGS, ()),
    "bcf": Peer(BCF_SETTINGS, ("numpy", "stochtree")),
    "cmgp": Peer(CMGP_SETTINGS, ("cmgp", "GPy", "numpy")),
}
