import pytest

from kubectl_lineage.store import Store


@pytest.fixture
def store(lineage):
    """The store that the `lineage` fixture's commands use."""
    return Store.open(lineage.store)
