import pytest

from tests.support.history import History


@pytest.fixture
def history(lineage):
    return History(lineage)
