import pytest

from tests.support import chart


@pytest.fixture(scope="package")
def shared_release(cluster, tmp_path_factory):
    """Each module installs the values that it needs. The first ends with an upgrade to those of the second."""
    with chart.release(cluster, tmp_path_factory.mktemp("release")) as release:
        release.spares = [release.new_namespace() for _ in range(3)]
        release.home.claim("frames")
        yield release
