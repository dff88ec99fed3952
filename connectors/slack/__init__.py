"""Slack: the incoming webhook, the Web API, and what people do in it."""
