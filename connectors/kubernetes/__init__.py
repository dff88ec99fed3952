"""Changes in Kubernetes, and undoing a rollout."""
