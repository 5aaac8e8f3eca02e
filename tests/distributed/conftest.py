import pytest

from sdrml.distributed import local_cluster


@pytest.fixture(scope="module")
def shared_cluster():
    with local_cluster(2, n_threads=2, memory_limit="1GiB") as client:
        yield client


@pytest.fixture
def client(shared_cluster):
    """A test may kill a worker, whose nanny then starts another."""
    shared_cluster.wait_for_workers(2, timeout=60)
    return shared_cluster
