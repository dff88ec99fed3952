"""The real application, in front of a service that only tells when it was reached."""

from unittest.mock import Mock

from investigator.domain.settings import Settings
from investigator.server.http.app import create_app


class Reached(Exception):
    pass


class Behind:
    secret, metrics = "of this service", Mock()

    def __init__(self, database=None, **settings):
        """Signing in needs a real database."""
        self.settings, self.database = Settings(**settings), database or self
        self.app = create_app(self)

    def __getattr__(self, name):
        return lambda *_, **__: self._reached()

    def _reached(self):
        raise Reached
