"""The service's own telemetry: metrics, traces and logs."""
