"""A report as terminal text, Markdown, Slack messages, HTML and a postmortem."""
