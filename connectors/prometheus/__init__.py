"""Metrics, rules and past alerts from Prometheus, and from the stores that speak its query API."""
