"""Spans and log lines, from what a source sent to the rows of a table."""
