"""The service as someone on call meets it: in a real browser, and in Slack."""
