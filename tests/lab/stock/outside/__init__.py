"""The customers and the payment provider, which are the lab's only mocks, and have no telemetry.

Each runs as `python -m outside.NAME PORT FLAGS_FOLDER SEED`, with the first lab's `shop` package on its path.
"""
