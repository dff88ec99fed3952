"""The generated reference pages."""

from connectors.core.http.settings import HttpSettings
from investigator.domain.settings import Settings
from tests.docs import reference


def test_every_setting_has_a_description():
    settings = [*reference.settings_of(Settings), *reference.settings_of(HttpSettings)]
    assert {"fix.sandbox.seconds", "postgres.NAME.url", "jaeger.api", "retries"} <= {item.path for item in settings}
    assert not [item.path for item in settings if not item.description], "Write a docstring below each of these fields."


def test_the_committed_pages_match_the_code():
    for path, text in reference.pages().items():
        assert path.read_text() == text, f"{path.name} is stale. Run scripts/reference."
