"""Webhook bodies to alerts, and alerts to incidents."""
