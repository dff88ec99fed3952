import pytest

from tests.support.slack import FakeSlack
from tests.support.slack.calls import client


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def slack():
    with FakeSlack(clock=Clock()) as slack:
        yield slack


@pytest.fixture
def web(slack):
    return client(slack, slack.bot_token)
