"""The one HTTP policy: settings, deadlines, size limits, retries and redirects."""
