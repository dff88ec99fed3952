"""A strict stand-in for Slack: the incoming webhook, the Web API, people's actions and Socket Mode."""

from tests.support.slack.blocks import refusal
from tests.support.slack.fake import FakeSlack

__all__ = ["FakeSlack", "refusal"]
