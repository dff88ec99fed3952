import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.servers.fixtures", "tests.support.recordings"]

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test reads the developer's settings or writes to their data folder."""
    for name in [name for name in os.environ if name.upper().startswith("INVESTIGATOR_")]:
        if name != "INVESTIGATOR_SERVERS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
