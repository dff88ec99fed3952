"""What `investigator init` writes: the settings, and the additions to Alertmanager's file."""
