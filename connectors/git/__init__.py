"""Git repositories. A user's own is only ever read."""
