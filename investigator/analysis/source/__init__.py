"""From a stack trace and a deploy to the line and the commit."""
