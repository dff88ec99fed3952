import pytest

from tests.servers.fixtures import needs_server
from tests.servers.programs import apt_program


@pytest.fixture(autouse=True)
def _sandbox_and_node():
    with needs_server():
        apt_program("bwrap", "bubblewrap")
        apt_program("node", "nodejs")
