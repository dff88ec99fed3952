"""What earlier incidents, feedback and runbooks say of a new incident."""
