"""The run-time type checker that jaxtyping's import hook applies to the functional core."""

from beartype import BeartypeConf, beartype


def check_types(function):
    """Wrap `function` in beartype, unless it is a constructor.

    JAX calls the constructors of pytrees with placeholders and with stacked leaves.
    """
    if function.__name__ == "__init__":
        return function
    return beartype(conf=BeartypeConf(is_pep484_tower=True))(function)
