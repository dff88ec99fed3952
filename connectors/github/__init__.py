"""GitHub: draft pull requests, and failed runs of its Actions."""
