"""Private files, and ending processes."""
