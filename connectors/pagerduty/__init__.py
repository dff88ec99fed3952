"""Notes on PagerDuty incidents. Nothing here can page anyone."""
