import pytest

from tests.fixtures.api import http_client


@pytest.fixture
def cook(api, alice):
    with http_client(api, auth=(alice.name, api.token)) as client:
        yield client
