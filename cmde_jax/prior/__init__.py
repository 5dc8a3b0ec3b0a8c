"""Priors: network architectures, their infinite-width kernels, and coregionalization."""

from cmde_jax.prior.architectures import Architecture, Dense, Product
from cmde_jax.prior.components import AbstractComponent, Component, UnitComponent
from cmde_jax.prior.convolutional import Convolutional
from cmde_jax.prior.coregionalization import (
    Prior,
    icm,
    lmc,
    many_arms,
    three_networks,
    two_networks,
)
from cmde_jax.prior.graphs import GraphNetwork
from cmde_jax.prior.units import Factors, Units
from cmde_jax.prior.views import (
    Chosen,
    Columns,
    Pairs,
    Powers,
    Projection,
    Scaled,
    Steps,
    Terms,
    View,
)

__all__ = [
    "AbstractComponent",
    "Architecture",
    "Chosen",
    "Columns",
    "Component",
    "Convolutional",
    "Dense",
    "Factors",
    "GraphNetwork",
    "Pairs",
    "Powers",
    "Prior",
    "Product",
    "Projection",
    "Scaled",
    "Steps",
    "Terms",
    "UnitComponent",
    "Units",
    "View",
    "icm",
    "lmc",
    "many_arms",
    "three_networks",
    "two_networks",
]
