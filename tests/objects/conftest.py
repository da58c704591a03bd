import pytest

from tests.support.minio import running_minio


@pytest.fixture(scope="session")
def minio():
    with running_minio() as server:
        yield server
