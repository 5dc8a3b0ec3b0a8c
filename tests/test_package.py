"""The public names of the package."""

import cmde_jax


def test_dir_lists_the_public_names():
    assert {"CMDE", "SIN", "load", "InputError", "__version__"} <= set(dir(cmde_jax))
    assert {"importlib", "Any"}.isdisjoint(dir(cmde_jax))
    assert all(hasattr(cmde_jax, name) for name in dir(cmde_jax))
