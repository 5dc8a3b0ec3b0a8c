"""Thread pools, and their limit on BLAS threads."""

from threadpoolctl import threadpool_info, threadpool_limits

from cmde_jax._utils.threads import create_thread_pool


def get_thread_limits():
    return [library["num_threads"] for library in threadpool_info()]


def test_create_thread_pool_restores_limits_when_pools_overlap():
    with threadpool_limits(2):
        initial_limits = get_thread_limits()
        pools = create_thread_pool(64), create_thread_pool(64)
        for pool in pools:
            pool.__enter__()
        assert get_thread_limits() != initial_limits
        for pool in pools:  # The pools exit in the order of entry, so their scopes do not nest.
            pool.__exit__(None, None, None)
        assert get_thread_limits() == initial_limits
