"""Limits on requests to backends, shared by all of a replica's workers."""
