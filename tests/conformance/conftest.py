import pytest

from support.redis_server import redis_server


@pytest.fixture(scope="session")
def redis_url():
    """A real Redis, with no database number. Each module takes its own."""
    with redis_server() as url:
        yield url
