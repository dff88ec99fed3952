"""The web pages. Each is one file with its style and script inside, so it can also be saved and sent."""
