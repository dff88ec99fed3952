"""What Slack shows. All text is escaped and verbatim, so that a log line cannot ping or link."""
