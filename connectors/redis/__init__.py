"""Read-only inspections of Redis."""
