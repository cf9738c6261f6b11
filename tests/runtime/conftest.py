import pytest

from tests.line import dial
from tests.scripted import scripted_server


@pytest.fixture
def server():
    with scripted_server() as scripted:
        yield scripted


@pytest.fixture
async def line(server):
    async with dial(server.url) as line:
        yield line
