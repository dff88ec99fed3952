"""What the sources can show of each service, and how to close each coverage gap."""
