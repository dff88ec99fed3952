"""What to ask the sources, and the recording of what they said."""
