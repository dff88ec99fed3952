"""Alerts into incidents; history and feedback; notifications."""
