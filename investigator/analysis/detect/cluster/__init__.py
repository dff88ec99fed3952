"""Findings on the state of a cluster's objects."""
