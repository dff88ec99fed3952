"""Findings to a scored tree of hypotheses. Pure."""
