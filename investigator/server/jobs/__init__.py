"""The work that runs in a worker process."""
