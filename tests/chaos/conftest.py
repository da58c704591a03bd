import pytest

from benchmarks.chaos.run import install
from tests.support import chart


@pytest.fixture(scope="package")
def release(cluster, tmp_path_factory):
    """One installation for the chaos run and the planted secrets, which use different namespaces of it."""
    with chart.release(cluster, tmp_path_factory.mktemp("release")) as release:
        install(release, has_volume=True)
        yield release
