"""Log lines as programs really write them, read into the columns of the logs table."""
