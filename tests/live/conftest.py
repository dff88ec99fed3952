import pytest

from tests.servers import run_prometheus
from tests.servers.fixtures import needs_server
from tests.support.eras import Eras


@pytest.fixture(scope="session")
def eras():
    with needs_server(), run_prometheus() as server:
        yield Eras(server.url)
