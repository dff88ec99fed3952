"""Durable queues and periodic tasks."""
