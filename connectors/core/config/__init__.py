"""Reading settings and other files that people write."""
