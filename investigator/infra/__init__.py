"""The database, and the service's own metrics, traces and logs."""
