"""Grafana's alert rules."""
